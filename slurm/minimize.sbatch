#!/bin/bash
# A simulator on 16 ranks. The search continues after each requeue.
#   sbatch slurm/minimize.sbatch amp.toml --evaluations 1000 --timeout 600 --on-error skip --out amp.h5
#SBATCH --account=ACCOUNT
#SBATCH --partition=PARTITION
#SBATCH --job-name=ddenn-minimize
#SBATCH --ntasks=16
#SBATCH --mem-per-cpu=1G
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

# The evaluations under way get this many seconds before the time limit to end, but at most a fifth of the job's time.
# Make it longer than one of them.
warning=900

end=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$SLURM_JOB_ID" --format=%e)
seconds=0 # if the end is not known, --signal above gives the only warning
if [[ $end =~ ^[0-9]+$ ]]; then
    left=$((end - $(date +%s)))
    seconds=$((left - (warning < left / 5 ? warning : left / 5)))
fi

# All ranks exit with 75 after a pause. If the first to do so had the others killed, srun would give another code.
timeout --foreground --preserve-status --signal=USR1 "$seconds" \
    srun --kill-on-bad-exit=0 --mpi="${SLURM_MPI_TYPE:-pmi2}" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
    python -m ddenn minimize "$@"
status=$?
# 75: paused by the signal, with a checkpoint saved.
[ $status -ne 75 ] || scontrol requeue "$SLURM_JOB_ID"
exit $status
