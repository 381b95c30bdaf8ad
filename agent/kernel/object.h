/* The built-in programs, fitted to this kernel. */
#pragma once

#include "base/memory.h"
#include "kernel/method.h"

struct bpf_object;
struct object;

/* Chooses the method, and the programs and maps that go with it. */
int object_open(struct object **out, struct error *err);
void object_close(struct object *object);
DEFINE_AUTO(struct object, object_close)

struct bpf_object *object_contents(const struct object *object);
enum method object_method(const struct object *object);
int object_load(struct object *object, struct error *err);
