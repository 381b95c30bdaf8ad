// The parts of the API's answers that the pages use. docs/console-api.md describes them.

export type Labels = Record<string, string>;
export type Maybe<T> = T | null;

export interface Person { uid?: number; user?: string; login?: string; job?: string; pod?: string }

export interface Operation {
	type: string; action: string; verdict?: string; target?: string; destination?: string; name?: string;
}

/** A record of the log. */
export interface Entry extends Operation {
	host: string; log_id: string; seq: number; time: string; sandbox: string; sandbox_id: string;
	target_base64?: string; rule?: string; count?: number; pid?: number; exe?: string; process?: number;
	trip?: { then: string; enforced: boolean; type: string; action: string };
}

export interface Skipped { sandbox: string; sandbox_id: string; count: number }

export interface Host {
	host: string; state_dir: string; state: "ok" | "warning" | "problem";
	problems: string[]; warnings: string[]; reading: boolean; agent_running: boolean;
	records: number; signed_records: number; last_record: Maybe<string>; 	since: Maybe<string>; lost: number; gaps: number;
	disk: Maybe<{ available_bytes: number; size_bytes: number }>;
	exporters: { name: string; pending: number; refused: number; missed: number; error: Maybe<string> }[];
	witnesses: { name: string; pending: number; time: Maybe<string>; error: Maybe<string> }[];
}

export interface Minute {
	time: string; allowed: number; denied: number; would_deny: number; lost: number; gaps: number;
	trips: number; started: number;
}

export interface Indexing { percent: number; error?: string }

export interface Now {
	time: string; stream_id: string; hosts: Host[]; latest: Entry[]; indexing?: Indexing; behind?: boolean;
	live?: Run[]; live_total?: number; ended?: Run[]; chart?: Minute[]; problems?: Listing["problems"];
}

export interface Run {
	sandbox: string; sandbox_id: string; host: string; time: string; end_time: Maybe<string>;
	wall_ms: Maybe<number>; policy_name: string; mode: string; labels: Labels; command?: string[];
	outcome: string; ended: boolean; status: Maybe<number>; denied: number; flaws: string[];
	totals: { trips?: number }; denial?: Operation;
}

export interface Novelty {
	kind: string; value: string; action: string; verdict: string; label: Maybe<string>;
	earlier_runs: number; runs: number;
}

export interface Listing {
	total: number; offset: number; behind?: boolean;
	problems: { host?: string; state_dir: string; error: string }[];
}
export interface Runs extends Listing { runs: Run[]; uncertain?: number }
export interface OddRun extends Run { new: Novelty[]; new_total: number }
export interface News extends Listing { runs: OddRun[]; uncertain?: number }
export interface Group {
	value: string; value_base64?: string; runs: number; live: number; failed: number; incomplete: number; tripped: number;
	denied_runs: number; denied: number; latest: string;
}
export interface Groups extends Listing { by: string; labels: string[]; groups: Group[] }

export interface Denial extends Operation {
	count: number; rule: string; time: string; seq: number; allow_with?: string; ruled_by?: string;
	processes: { process?: number; pid: number; count: number; mixed_pids?: boolean }[];
}

export interface Process {
	id: number; depth: number; pid: number; time: string; kind: "exec" | "fork" | "unseen";
	exe?: string; args?: string[]; args_truncated?: boolean; count?: number; tool?: string;
	follows?: number; orphan?: boolean; denials?: { denial: number; count: number }[]; left_out?: number;
}

export interface Moment extends Operation {
	time: string; seq: number; detail?: string; count?: number; process?: number;
}

export interface Connection {
	action: string; protocol?: string; target: string; address?: string; rule: string; count: number;
	local?: boolean; process?: number;
}

export interface Request {
	target: string; verdict: string; status: number; secret?: string; count: number;
	bytes_sent: number; bytes_received: number; process?: number;
}

export interface ChangedFile { path: string; change: string; state_unsure?: boolean; process?: number }

/** One run in full. */
export interface Report {
	sandbox: string; sandbox_id: string; host?: string; mode?: string; policy_name?: string;
	policy_digest?: string; workspace?: string; labels?: Labels; command?: string[];
	by?: Maybe<Person>; ended_by?: Maybe<Person>; started: Maybe<string>; ended: Maybe<string>;
	status: Maybe<number>; workload_status: Maybe<number>; cause: Maybe<string>;
	complete: boolean; denied: number; quiet: number;
	resources?: { wall_ms: Maybe<number>; cpu_ms: Maybe<number>; memory_peak_bytes: Maybe<number> };
	problems: { kind: string; text: string }[];
	verification: { state: string; text: string; key?: string };
	trips?: Entry[]; denials: Denial[]; processes: Process[]; connections: Connection[];
	requests: Request[]; secrets: { name: string; host: string; count: number }[];
	changed_files: ChangedFile[]; maybe_changed_files: ChangedFile[]; files_recorded: boolean;
	grants: { rule: string; uses: Maybe<number> }[];
	timeline: {
		from: string; step_ms: number; allowed: number[]; denied: number[]; lost: number[];
		moments: Moment[];
	};
	left_out: Record<string, number>;
}
