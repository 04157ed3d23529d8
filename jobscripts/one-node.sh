#!/bin/bash
# One node in the paper's layout: two ranks of 28 cores, started by mpirun.
#     sbatch one-node.sh survey.toml --out results
#SBATCH --job-name=spectuner
#SBATCH --nodes=1 --ntasks=2 --cpus-per-task=28
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120 --requeue --open-mode=append

# Load the modules that the program was built with here.

mpirun --bind-to none spectuner-mpi run "$@" &

# The warning comes to this shell. Pass it on, and queue the job again if it stopped with its work saved (status 75).
trap 'warned=yes; echo "The time limit is near: saving."; kill -USR1 $!' USR1
wait $!
status=$?
if [ -n "${warned:-}" ]; then
    wait $!
    status=$?
    [ $status = 75 ] && exec scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
