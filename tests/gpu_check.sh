#!/usr/bin/env bash
# gpu_check.sh [RESULTS]: checks the CUDA build on a real GPU, and writes what it saw to RESULTS (gpu-check.txt).
# With SWAFLOW_BUILD set it uses that folder's programs, and builds nothing.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
if [[ -z ${SWAFLOW_BUILD:-} ]]; then SWAFLOW_CUDA=1 "$root/run" build swaflow swanet_test; fi
bin=${SWAFLOW_BUILD:-$root/build-cuda}/bin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
exec > >(tee "${1:-gpu-check.txt}") 2>&1

step() { printf '\n== %s\n' "$*"; }
fail() {
  echo "FAILED: $*"
  exit 1
}

step "The device"
"$bin/swaflow" doctor | tee "$scratch/doctor"
if grep -q '^why no GPU' "$scratch/doctor"; then fail "there is no GPU to check"; fi

step "The CUDA tests"
"$bin/swanet_test" --gtest_filter='Cuda.*'

step "Our kernels under compute-sanitizer"
compute-sanitizer --error-exitcode 1 --kernel-name kernel_substring=render_kernel "$bin/swanet_test" --gtest_filter='Cuda.Scores*'

step "The demo, which trains in the GPU's own precision"
"$bin/swaflow" demo --out "$scratch/demo"

step "Training gives the CPU's first losses"
# first_loss DEVICE RANKS
first_loss() {
  local rank ranks=()
  for ((rank = 0; rank < $2; ++rank)); do
    RANK=$rank LOCAL_RANK=$rank WORLD_SIZE=$2 LOCAL_WORLD_SIZE=$2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29518 \
      "$bin/swaflow" train "$scratch/demo/data" --out "$scratch/$1-$2" --device "$1" --precision fp32 --backbone none \
      --epochs 1 --recipe paper --set input.size=64 --set dropout=0 --set rate=1e-5 --batch-size 16 --quiet &
    ranks+=($!)
  done
  for rank in "${ranks[@]}"; do wait "$rank" || return; done
  sed -E 's/.*"train_loss":([^,]+).*/\1/' "$scratch/$1-$2/metrics.jsonl"
}
compare_losses() {
  local cpu cuda
  cpu=$(first_loss cpu "$1")
  cuda=$(first_loss cuda "$1")
  echo "$1 rank(s): cpu $cpu, cuda $cuda"
  awk -v a="$cpu" -v b="$cuda" 'BEGIN { exit !(a > 0 && (a - b) ^ 2 < (0.01 * a) ^ 2) }' || fail "the losses differ by over 1%"
}
compare_losses 1
if grep -q '^cuda:1 ' "$scratch/doctor"; then compare_losses 2; else echo "NCCL was not checked: it needs two GPUs."; fi

step "Speed, with the paper's network at batch 64"
"$bin/swaflow" train "$scratch/demo/data" --out "$scratch/paper" --recipe paper --backbone none --max-steps 1 --quiet
for job in infer step train; do "$bin/swaflow" bench "$scratch/demo/data" --job $job --seconds 5 --json; done
if python3 -c 'import h5py, psutil, torch, torchvision; assert torch.cuda.is_available()'; then
  for peer in "infer/torch.compile" "train/PyTorch eager" "train/torch.compile"; do
    echo "$peer"
    PEER_DEVICE=cuda PYTHONPATH=$root/python python3 "$root/benchmarks/peers.py" "${peer%/*}" "${peer#*/}" \
      "$scratch/demo/data" "$scratch/paper/model.safetensors" 5 64 | sed 's/, "probabilities.*/}}/'
  done
else
  echo "No peers were timed: python3 needs PyTorch for CUDA, torchvision, h5py and psutil."
fi

step "Passed"
