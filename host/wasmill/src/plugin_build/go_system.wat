;; WASI 0.1 for a Go plugin, with nothing behind it. The usual adapter would ask the host, and that fails in
;; two ways: Go's runtime needs a clock that moves, and its collector reads that clock in `cabi_realloc`,
;; where a component may call no import.
(module
  (import "env" "memory" (memory 0))
  (global $nanos (mut i64) (i64.const 0))
  (global $seed (mut i64) (i64.const 0))

  (func (export "args_sizes_get") (export "environ_sizes_get") (param $count i32) (param $bytes i32) (result i32)
    (i32.store (local.get $count) (i32.const 0))
    (i32.store (local.get $bytes) (i32.const 0))
    (i32.const 0))
  (func (export "args_get") (export "environ_get") (param i32 i32) (result i32) (i32.const 0))
  (func (export "sched_yield") (result i32) (i32.const 0))
  (func (export "proc_exit") (param i32) unreachable)

  ;; The wall clock, which is number 0, stands at the epoch. Any other moves each time that it is read.
  (func (export "clock_time_get") (param $clock i32) (param i64) (param $time i32) (result i32)
    (global.set $nanos (i64.add (global.get $nanos) (i64.const 1000)))
    (i64.store (local.get $time) (select (global.get $nanos) (i64.const 0) (local.get $clock)))
    (i32.const 0))

  ;; Go's first subscription is its timeout, which passes at once.
  (func (export "poll_oneoff") (param $first i32) (param $event i32) (param i32) (param $count i32) (result i32)
    (global.set $nanos (i64.add (global.get $nanos) (i64.load offset=24 (local.get $first))))
    (i64.store (local.get $event) (i64.load (local.get $first)))
    (i64.store offset=8 (local.get $event) (i64.const 0))
    (i32.store (local.get $count) (i32.const 1))
    (i32.const 0))

  ;; Every instance gets the same bytes.
  (func (export "random_get") (param $at i32) (param $left i32) (result i32)
    (block $done (loop $next
      (br_if $done (i32.eqz (local.get $left)))
      (local.set $left (i32.sub (local.get $left) (i32.const 1)))
      (global.set $seed (i64.add (i64.mul (global.get $seed) (i64.const 6364136223846793005)) (i64.const 1)))
      (i64.store8 (i32.add (local.get $at) (local.get $left)) (i64.shr_u (global.get $seed) (i64.const 56)))
      (br $next)))
    (i32.const 0))

  ;; Output is discarded. Go writes one buffer at a time.
  (func (export "fd_write") (param i32) (param $buffer i32) (param i32) (param $written i32) (result i32)
    (i32.store (local.get $written) (i32.load offset=4 (local.get $buffer)))
    (i32.const 0))

  ;; There are no files or sockets, so each of these gives EBADF.
  (func (export "fd_close") (param i32) (result i32) (i32.const 8))
  (func (export "fd_fdstat_get") (param i32 i32) (result i32) (i32.const 8))
  (func (export "fd_fdstat_set_flags") (param i32 i32) (result i32) (i32.const 8))
  (func (export "fd_fdstat_set_rights") (param i32 i64 i64) (result i32) (i32.const 8))
  (func (export "fd_filestat_get") (param i32 i32) (result i32) (i32.const 8))
  (func (export "fd_filestat_set_size") (param i32 i64) (result i32) (i32.const 8))
  (func (export "fd_pread") (param i32 i32 i32 i64 i32) (result i32) (i32.const 8))
  (func (export "fd_prestat_dir_name") (param i32 i32 i32) (result i32) (i32.const 8))
  (func (export "fd_prestat_get") (param i32 i32) (result i32) (i32.const 8))
  (func (export "fd_pwrite") (param i32 i32 i32 i64 i32) (result i32) (i32.const 8))
  (func (export "fd_read") (param i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "fd_readdir") (param i32 i32 i32 i64 i32) (result i32) (i32.const 8))
  (func (export "fd_seek") (param i32 i64 i32 i32) (result i32) (i32.const 8))
  (func (export "fd_sync") (param i32) (result i32) (i32.const 8))
  (func (export "path_create_directory") (param i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_filestat_get") (param i32 i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_filestat_set_times") (param i32 i32 i32 i32 i64 i64 i32) (result i32) (i32.const 8))
  (func (export "path_link") (param i32 i32 i32 i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_open") (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32) (i32.const 8))
  (func (export "path_readlink") (param i32 i32 i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_remove_directory") (param i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_rename") (param i32 i32 i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_symlink") (param i32 i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_unlink_file") (param i32 i32 i32) (result i32) (i32.const 8))
  (func (export "sock_accept") (param i32 i32 i32) (result i32) (i32.const 8))
  (func (export "sock_shutdown") (param i32 i32) (result i32) (i32.const 8)))
