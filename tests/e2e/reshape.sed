# Turns the shared headers into those of a later build, for test_upgrade.py: every field of these
# structures moves, the ring buffer grows, and tables have another format.
/^struct \(sandbox\|host\|tag\|gate_ports\|resolved_key\|resolved_name\) {$/a\
	__u64 added;
/^_Static_assert(sizeof(struct \(sandbox\|tag\|resolved_name\))/d
s/^#define RING_BYTES \(.*\)/#define RING_BYTES (2 * \1)/
s/^#define TABLE_FORMAT .*/#define TABLE_FORMAT 1000/
