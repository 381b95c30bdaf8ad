# The benchmark's C build: some of bailiff's own sources, as a shared library.
OBJECTS := clock.o error.o memory.o
libbase.so: $(OBJECTS)
	gcc -shared -o $@ $^
%.o: base/%.c
	gcc -O2 -fPIC -D_GNU_SOURCE -I. -c $<
