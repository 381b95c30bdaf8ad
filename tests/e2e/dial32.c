/* dial32 ADDRESS PORT, both as decimal numbers: exits with the errno of a 32-bit socketcall(). */
#define CALL_EXIT 1
#define CALL_SOCKETCALL 102
#define SOCKET 1
#define CONNECT 3

static int call(int number, int first, const void *second)
{
	__asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second) : "memory");
	return number;
}

static unsigned number(const char *text)
{
	unsigned value = 0;

	while (*text)
		value = value * 10 + (*text++ - '0');
	return value;
}

__attribute__((used)) static void dial(char **stack)
{
	struct {
		unsigned short family, port;
		unsigned address, zeroes[2];
	} to = {
		2, __builtin_bswap16(number(stack[3])), __builtin_bswap32(number(stack[2])), { 0 }
	};
	int fd = call(CALL_SOCKETCALL, SOCKET, (int[]){ 2, 1, 0 });
	const void *arguments[] = { (void *)(long)fd, &to, (void *)sizeof(to) };

	call(CALL_EXIT, -call(CALL_SOCKETCALL, CONNECT, arguments), 0);
}

__asm__(".globl _start\n_start: push %esp\ncall dial");
