# Turns belay_bench's reports into the tables of docs/performance.md. See scripts/figures.

def median: sort | .[(length - 1) / 2 | floor];
def fixed($digits):
  if . == null then "not run" else
    pow(10; $digits) as $unit | (. * $unit | round) as $units
    | "\($units / $unit | floor)"
      + if $digits == 0 then "" else "." + ("\($units % $unit + $unit)" | .[1:]) end
  end;
def ratio: if . != null and . < 0.01 then fixed(4) else fixed(2) end;
def row: "| " + join(" | ") + " |";
def table($heads; rows): "", ($heads | row), ($heads | map("---") | row), (rows | row), "";

([.[].benchmarks[] | select(.error_occurred | not)] | group_by(.name)
 | map({key: (.[0].name | split("/")[0]), value: .}) | from_entries) as $runs
| def values($case; figure): [$runs[$case] // [] | .[] | figure];
  def figure($case; figure): values($case; figure) | median;
  def ratio_of($case): figure($case; .ratio) | ratio;
  def rate($case): figure($case; .ratio * .memcpy_ms * 1e6 / .bytes);

  "", "## Targets",
  table(["Case", "Work", "Baseline", "Ratio", "Range", "Target"];
        $cases | split("\n")[] | select(. != "") | split("\t") as [$case, $work, $baseline, $target]
        | values($case; .ratio) as $all
        | ["`\($case)`", $work, $baseline, ratio_of($case),
           if $all | length > 1 then "\($all | min | ratio) to \($all | max | ratio)" else "" end,
           $target]),
  "![Each ratio against its target](performance.svg)", "",
  "All of `resume` after one of the 4 nodes of `node_parity` is lost takes \(figure("node_rebuild"; .real_time / 1000) | fixed(2)) s.",
  "On a device that does nothing, `device_host_work` finds that the host spends \(figure("device_host_work"; .host_ms) | fixed(2)) ms on a step of 16,384 patches, with listing them.",
  "`amrex_step` takes \(ratio_of("amrex_lent_step")) if the MultiFab is lent.",
  "`disk_differential` takes \(ratio_of("moving_differential")) if another tenth changes each time.",
  "With `memory.threads = 2`, `snapshot_copy` takes \(ratio_of("copy_two_threads")) of one thread's memcpy.",

  "", "## Other sizes", "",
  "As multiples of memcpy. The last column compares a copy with a fresh `malloc` filled through `fmemopen`, which checks nothing.",
  table(["State", "Copied", "By reference", "Rollback", "Copied, ns per byte", "Copied, against `fmemopen`"];
        (["64 KiB", "copy_64KiB", "shared_64KiB", "restore_64KiB"],
         ["1 MiB", "copy_1MiB", "shared_1MiB", "restore_1MiB"],
         ["256 MiB", "snapshot_copy", "snapshot_shared", "rollback_copy"],
         ["1 GiB", "copy_1GiB", "shared_1GiB", "restore_1GiB"],
         ["2.5 GiB", "copy_2.5GiB", "shared_2.5GiB", "restore_2.5GiB"],
         ["CLAMR `-n 256 -l 2`, 3 MB", "clamr_n256-l2_copy", "clamr_n256-l2_shared", ""],
         ["CLAMR `-n 512 -l 3`, 10 MB", "clamr_n512-l3_copy", "clamr_n512-l3_shared", ""])
        as [$name, $copy, $shared, $rollback]
        | [$name, ratio_of($copy), ratio_of($shared), ratio_of($rollback), (rate($copy) | fixed(3)),
           (figure($copy; .ratio_fmemopen) | ratio)]
        | map(sub("not run"; ""))),

  "## Many patches", "",
  "Per patch of 1,024 bytes. The disk columns are for a durable checkpoint and a restore from it.",
  table(["Patches", "Snapshot, ns", "Snapshot, bytes", "Disk, ns", "File, bytes"];
        ("10000", "100000", "1000000") as $count
        | [$count] + [("patches_in_memory_", "patches_on_disk_") + $count
                      | figure(.; .ns_per_patch), figure(.; .bytes_per_patch) | fixed(0)]),

  "## Many boxes", "",
  "Per box of 4 cubed with 2 components and 1 ghost cell. The restart reads a cached file that was cut into other boxes.",
  table(["Boxes", "Snapshot, ns", "Restart, ns"];
        ("10000", "100000", "1000000") as $count
        | [$count] + [("boxes_in_memory_", "boxes_recut_") + $count | figure(.; .ns_per_box) | fixed(0)]),
  "Keyed patches with the strides of `snapshot_boxes16` take \(ratio_of("strided_patches16")) memcpys. The reverse of `restart_recut`, in which",
  "half of each row goes to the other rank, takes \(ratio_of("recut_across_rows")) times `pread`.", "",

  "## The memory budget", "",
  "With the budget at four raw snapshots of CLAMR's states, and LZ4.",
  table(["State", "Snapshots held", "Peak, in raw snapshots", "Snapshot with no step in between, in memcpys"];
        ("n256-l2", "n512-l3") | "clamr_\(.)_budget" as $case
        | ["`\(.)`", (figure($case; .held) | fixed(0)), (figure($case; .peak) | fixed(2)),
           (figure($case; .ratio) | fixed(1))]),

  "## clamr_mini", "",
  "From the closing summary of `clamr_mini -n 256 -l 2 -t 600` on one rank, with and without `-C 1`.",
  table(["What", "Figure", "Target"];
        ["solver, with regridding", "\($solver_ns | fixed(0)) ns per cell and step", "93, a third of CLAMR's 280"],
        ["checks alone", "\($checks_percent | fixed(1))% of the run", ""],
        ["a snapshot after every step",
         "adds \(100 * ((100 - $checks_percent) / (100 - $snapshots_percent) - 1) | fixed(1))%", "at most 5%"])
