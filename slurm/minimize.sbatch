#!/bin/bash
# A simulator on 16 ranks. The search continues after each requeue.
#   sbatch slurm/minimize.sbatch amp.toml --evaluations 1000 --timeout 600 --on-error skip --out amp.h5
#SBATCH --account=ACCOUNT
#SBATCH --partition=PARTITION
#SBATCH --job-name=ddenn-minimize
#SBATCH --ntasks=16
#SBATCH --mem-per-cpu=1G
#SBATCH --time=04:00:00
# The warning leaves time for the evaluations under way to end. Make it longer than one of them.
#SBATCH --signal=USR1@900
#SBATCH --requeue
#SBATCH --open-mode=append

# All ranks exit with 75 after a pause. If the first to do so had the others killed, srun would give another code.
srun --kill-on-bad-exit=0 --mpi="${SLURM_MPI_TYPE:-pmi2}" python -m ddenn minimize "$@"
status=$?
# 75: paused by the signal, with a checkpoint saved.
[ $status -ne 75 ] || scontrol requeue "$SLURM_JOB_ID"
exit $status
