/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The digests of programs, each kept on its inode until anyone opens that for writing. */
#pragma once

#include "scope.h"

struct digest {
	__u8 sha256[DIGEST_SIZE];
	/* For filesystems that can change without this kernel seeing a writer. */
	__s64 size;
	__u64 modified;
	__u32 flags; /* EVENT_DIGEST, EVENT_DIGEST_UNSURE */
	__u32 padding;
};

struct {
	__uint(type, BPF_MAP_TYPE_INODE_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct digest);
} digests SEC(".maps") __weak;

INLINE void digest_forget(struct inode *inode)
{
	if (inode)
		bpf_inode_storage_delete(&digests, inode);
}
