#!/bin/bash
# Writes report.html and report.csv into a folder of results: report.sbatch DIR
#SBATCH --account=ACCOUNT
#SBATCH --partition=PARTITION
#SBATCH --job-name=ddenn-report
#SBATCH --ntasks=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=00:15:00

python -m ddenn report "$1" --html "$1/report.html" --csv "$1/report.csv"
