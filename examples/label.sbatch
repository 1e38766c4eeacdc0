#!/bin/bash
# Labels in 64 parts. Submit it again, whole, and each part continues.
#
#   job=$(sbatch --parsable label.sbatch photos --out faces.csv)
#   sbatch --dependency=afterok:$job --wrap 'swaflow merge faces.part-* --out faces.csv'
#
# For a GPU in each part, add --gpus=1.
#SBATCH --array=0-63
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --time=12:00:00
# Two minutes before the time is up, the part saves its rows and stops.
#SBATCH --signal=USR1@120

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" swaflow label "$@" --part auto
