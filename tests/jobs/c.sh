#!/bin/sh
# make with gcc: a library, and a program that is then run.
set -eu
echo 'int square(int n) { return n * n; }' >square.c
cat >main.c <<'END'
#include <stdio.h>
int square(int);
int main(void) { return square(3) != 9 || puts("finished") < 0; }
END
printf 'CC = gcc\nmain: main.c libsquare.a(square.o)\n\tgcc -o main main.c libsquare.a\n' >Makefile
make -s
./main
