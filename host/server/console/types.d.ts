// The API's answers, as far as the console reads them. /v1/openapi.json describes them in full.

interface Topology {
  name: string;
  lab: boolean;
  may_change: boolean;
  commit_interval_ms: number;
  standbys: number;
  parts: Part[];
}

interface Part {
  kind: "source" | "step" | "sink";
  name: string;
  op: string | null;
  about: string;
  window: string | null;
  state: string[];
  inputs: number[];
  topics: string[];
}

interface Status {
  name: string;
  guarantee: string;
  settings: string;
  generation: number | null;
  ready: boolean;
  at: number;
  records: { read: number; written: number } & Misses;
  parts: ({ name: string; records: number } & Misses)[];
  savepoints: { every_ms: number; latest_at: number | null; is_taking: boolean } | null;
  passed_over: { at: number; fault: Fault }[];
  hosts: Host[];
  steps: Step[];
  tasks: Task[];
}

type Misses = Record<"late" | "partly_late" | "dropped" | "missed" | "skipped" | "dead_lettered", number>;

interface Host {
  host: string;
  url: string | null;
  role: string | null;
  threads: number;
  standbys: { stage: string; partition: number; warming: boolean; staleness_ms: number | null }[];
  troubles: string[];
  is_cut_off: boolean;
  error: string | null;
}

interface Logic {
  logic: string;
  digest: string | null;
  config: unknown;
}

interface Step extends Logic {
  name: string;
  version: number;
  state_version: number;
  cpu_seconds: number;
  probation_until: number | null;
  fallback: { at: number; to: number; fault: Fault } | null;
  sweep: { from: number; to: number; partitions: number; partitions_done: number; migrated: number; failure: string | null } | null;
  shadow: Shadow | null;
}

interface Shadow extends Logic {
  id: string;
  results: number;
  differing: number;
  errors: number;
  last_error: string | null;
  relative_cpu: number | null;
  differences: { key: string; input: string; live: string; shadow: string }[];
}

interface Version extends Logic {
  version: number;
  at: number;
  state_version: number;
  reason: { type: string; to?: number; at?: number; fault?: Fault };
}

interface Task {
  stage: string;
  partition: number;
  host: string;
  worker: number;
  phase: "starting" | "restoring" | "running" | "paused" | "stopped";
  inputs: Input[];
  restore: { offsets_read: number; offsets_total: number };
  error: Fault | null;
  failed_record: { key: string | null; value: string | null } | null;
  held: number;
  notices: ({ type: "late" | "partly-late"; step: string; grace_needed: number } | { type: "overtaken"; step: string })[];
}

interface Input {
  topic: string;
  offset: number | null;
  lag: number | null;
  event_time: number | null;
  quiet: boolean;
  held_by: string | null;
}

interface Origin {
  topic: string;
  partition: number;
  offset: number;
}

interface Fault {
  id?: string;
  step: string;
  version: number | null;
  origin: Origin | null;
  cause: string;
  backtrace: string[];
}

interface Row {
  key: string;
  base64?: true;
  value: unknown;
  window?: { start: number; end: number };
  cell?: string;
  entry?: string;
  input?: string;
  timestamp?: number;
  domain?: string;
  partition?: number;
}

interface Rows {
  rows: Row[];
  next: string | null;
  staleness_ms?: number;
}

interface Letter {
  key: unknown;
  value: unknown;
  timestamp: number;
  step: string;
  cause: string;
  origin: Origin | null;
  state: string;
}

interface LabView {
  node: "running" | "restoring" | "down";
  has_disk: boolean;
  has_traffic: boolean;
  plugins: [string, string];
  restored: number;
  topics: {
    sent: number;
    results: number;
    changelog_records: number;
    changelog_latest: { partition: number; offset: number; user: string; state_version: number }[];
  };
  stored_users: number;
  wrong_totals: number | null;
  users: { name: string; paid: number; stored: string | null }[];
  story: { at: number; text: string }[];
}

// The console's own.

type Tone = "good" | "busy" | "warn" | "bad" | "plain";
type Props = Record<string, string | number | boolean | undefined | ((event: never) => unknown)>;
type Child = View | string | number | null | undefined | false;

interface View {
  tag: string;
  props: Props;
  children: Child[];
}

/** The job now, and its last minute. */
interface Job {
  topology: Topology;
  status: Status;
  samples: Status[];
  /** The console's own host has stopped answering, so all else here is old. */
  isStale: boolean;
  /** It has not answered at all, as opposed to being slow or not ready. */
  isGone: boolean;
}

interface Page {
  title: string;
  /** `subject` is what follows the page's name in the address: a step. */
  render(job: Job, subject: string): Child[];
  /** Fetches what the page needs beyond the status. */
  refresh?(job: Job, subject: string): Promise<void>;
}

interface JSON {
  rawJSON?(text: string): unknown;
}
