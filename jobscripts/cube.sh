#!/bin/bash
# A fit in every pixel of a cube, on several nodes with one rank each. Each rank reads and writes its own pixels.
#     sbatch cube.sh cubes.toml --species CH3OH,CH3CN --out maps
#SBATCH --job-name=spectuner-map
#SBATCH --nodes=2 --ntasks-per-node=1 --exclusive
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120 --requeue --open-mode=append

# Load the modules that the program was built with here. `srun --mpi=list` shows what the site offers besides pmix.

srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpu-bind=none spectuner-mpi map "$@" &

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
