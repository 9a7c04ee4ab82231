#!/bin/bash
# Submits a job file as an array, and a report that waits for it. Further flags go to `ddenn run`.
#   slurm/submit-array.sh jobs/cpso-table2.toml results/table2 360
set -eu
if [[ $# -lt 3 || ! $3 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 JOB.toml DIR TASKS [FLAG...]" >&2
    exit 2
fi
here=$(dirname "$0")

array=$(sbatch --parsable --array="0-$(($3 - 1))" "$here/array.sbatch" "$@")
# afterany, since the report names the runs of a task that failed.
report=$(sbatch --parsable --dependency="afterany:${array%;*}" "$here/report.sbatch" "$2")
echo "array ${array%;*}, report ${report%;*}"
