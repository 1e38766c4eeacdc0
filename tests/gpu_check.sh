#!/usr/bin/env bash
# gpu_check.sh [RESULTS]: checks the CUDA build on a real GPU, and writes what it saw to RESULTS (gpu-check.txt).
# Every step runs whatever failed before it, and together they take under eight minutes.
#
#   SWAFLOW_BUILD    a build folder with swaflow and gpu_test, or its bin/, lib/ and share/. Nothing is then built.
#   CHECK_PYTHON     a Python with PyTorch for CUDA, torchvision, h5py and psutil, to time beside swaflow (python3)
#   CHECK_BATCH      the batch size of the timings (64)
#   CHECK_COPIES     how often the demo's 480 images are repeated for them, so that no epoch ends (400)
#   CHECK_PHOTOS     a folder of photos to time labelling on (as many copies of the demo's five)
#   CHECK_SLOWDOWN   multiplies every time limit, for a slow machine (1)
set -uo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
if [[ -z ${SWAFLOW_BUILD:-} ]]; then SWAFLOW_CUDA=1 "$root/run" build swaflow gpu_test || exit; fi
build=$(cd "${SWAFLOW_BUILD:-$root/build-cuda}" && pwd) || exit
if [[ -n ${CHECK_PHOTOS:-} ]]; then CHECK_PHOTOS=$(realpath -e "$CHECK_PHOTOS") || exit; fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
exec > >(tee "${1:-gpu-check.txt}") 2>&1
cd "$scratch" || exit

# compute-sanitizer is in the build's environment.
tools=$(cut -d' ' -f1 "$build/.environment" 2>/dev/null)
export PATH=$build/bin:$PATH${tools:+:$tools/bin}
export root build python=${CHECK_PYTHON:-python3} batch=${CHECK_BATCH:-64} copies=${CHECK_COPIES:-400} not_checked=77
slowdown=${CHECK_SLOWDOWN:-1}
deadline=$((SECONDS + 465 * slowdown))
failures=0
summary=()

# step SECONDS TITLE COMMAND... stops the command at its first error, or after that long.
step() {
  local limit=$(($1 * slowdown)) left=$((deadline - SECONDS)) began=$SECONDS status=124 result
  if ((left < limit)); then limit=$left; fi
  printf '\n== %s\n' "$2"
  if ((limit > 0)); then
    timeout --kill-after 5 "$limit" bash -euo pipefail -c '"$@"' step "${@:3}" </dev/null
    status=$?
  fi
  case $status in
    0) result=passed ;;
    "$not_checked") result="not checked" ;;
    124 | 137) result="FAILED: out of time" ;;
    *) result=FAILED ;;
  esac
  if [[ $result == FAILED* ]]; then failures=$((failures + 1)); fi
  summary+=("$(printf '%-20s %4d s  %s' "$result" $((SECONDS - began)) "$2")")
}

skip() {
  echo "$*"
  exit "$not_checked"
}

# The value of a key in the JSON on standard input.
json_number() { sed -nE "s/.*\"$1\": ?([0-9.e+-]+).*/\\1/p" | tail -n1; }
holds() { awk "BEGIN { exit !($1) }"; }

check_device() {
  nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv || true
  swaflow doctor | tee doctor.txt
  grep -q '^cuda:0 ' doctor.txt
}

run_cuda_tests() {
  gpu_test --gtest_filter='Cuda.*' | tee tests.txt
  if grep -q SKIPPED tests.txt; then return 1; fi
}

sanitize_kernel() {
  command -v compute-sanitizer >/dev/null || skip "compute-sanitizer is not installed."
  compute-sanitizer --error-exitcode 1 --kernel-name kernel_substring=render_kernel gpu_test --gtest_filter='Cuda.Renders*'
}

resume_best() {
  local best=(train demo/data --device cuda --backbone none --epochs 5 --batch-size 16 --set input.size=64 --quiet)
  best+=(--set deterministic=true)
  swaflow "${best[@]}" --out unbroken
  swaflow "${best[@]}" --out resumed --max-steps 40
  swaflow "${best[@]}" --out resumed
  local accuracy
  accuracy=$(tail -n1 resumed/metrics.jsonl | json_number valid_accuracy)
  echo "Validation accuracy: $accuracy"
  holds "$accuracy > 0.9"
  cmp unbroken/model.safetensors resumed/model.safetensors
}

need_two_gpus() { grep -q '^cuda:1 ' doctor.txt || skip "NCCL needs two GPUs."; }

# start_ranks COUNT OPTION... trains in the background, and sets `ranks` to the processes.
start_ranks() {
  local rank
  ranks=()
  for ((rank = 0; rank < $1; ++rank)); do
    RANK=$rank LOCAL_RANK=$rank WORLD_SIZE=$1 LOCAL_WORLD_SIZE=$1 MASTER_ADDR=127.0.0.1 MASTER_PORT=29518 \
      swaflow train demo/data --backbone none --set input.size=64 --batch-size 32 --quiet "${@:2}" >&2 &
    ranks+=($!)
  done
}

# first_loss RANKS DEVICE PRECISION CUDA_GRAPH
first_loss() {
  local rank out=loss-$1-$2-$3-$4
  start_ranks "$1" --out "$out" --device "$2" --precision "$3" --set "cuda_graph=$4" --epochs 1 --set dropout=0 \
    --set rate=1e-5
  for rank in "${ranks[@]}"; do wait "$rank" || return; done
  json_number train_loss <"$out/metrics.jsonl"
}

# compare_losses RANKS PRECISION,CUDA_GRAPH,TOLERANCE...
compare_losses() {
  if (($1 > 1)); then need_two_gpus; fi
  local cpu gpu variant precision graph tolerance status=0
  cpu=$(first_loss "$1" cpu fp32 false)
  for variant in "${@:2}"; do
    IFS=, read -r precision graph tolerance <<<"$variant"
    gpu=$(first_loss "$1" cuda "$precision" "$graph") || gpu=0
    echo "precision $precision, cuda_graph $graph: $gpu against the CPU's $cpu"
    holds "$cpu > 0 && ($gpu - $cpu) ^ 2 < ($tolerance * $cpu) ^ 2" || status=1
  done
  return $status
}

kill_rank() {
  need_two_gpus
  start_ranks 2 --out killed --device cuda --epochs 10000 --checkpoint-every 5
  while [[ ! -e killed/checkpoint.safetensors ]] && kill -0 "${ranks[@]}"; do sleep 0.1; done
  kill -KILL "${ranks[1]}"
  local status=0
  wait "${ranks[0]}" || status=$?
  [[ -e killed/checkpoint.safetensors ]] && ((status == 1))
}

train_paper() {
  swaflow train demo/data --out paper --device cuda --recipe paper --backbone none --epochs 2 --batch-size "$batch"
}

pack_many() {
  local copy class
  for class in demo/faces/train/*; do
    mkdir -p "many/train/${class##*/}"
    for ((copy = 0; copy < copies; ++copy)); do cp -al "$class" "many/train/${class##*/}/$copy"; done
  done
  swaflow pack many --out data --valid none --group-by none --class-level 2 --quiet
}

# time_swaflow JOB [OPTION...] keeps the rate of a job's first timing, which has the default settings.
time_swaflow() {
  local rate
  rate=$(swaflow bench data --device cuda --batch-size "$batch" --seconds 3 --json --job "$@" | json_number images_per_second)
  echo "$rate images/s"
  [[ -e $1.rate ]] || echo "$rate" >"$1.rate"
}

# time_labelling DEVICE, where that is the detector's.
time_labelling() {
  local copy photos=${CHECK_PHOTOS:-photos} TIMEFORMAT='%R s with start-up, and %U s of CPU'
  if [[ ! -e $photos ]]; then
    mkdir photos
    cp -r "$build/share/swaflow/photos" photos/0
    for ((copy = 1; copy < copies; ++copy)); do cp -al photos/0 "photos/$copy"; done
  fi
  time swaflow label "$photos" --out "photos-${1}.csv" --device cuda --set "find_faces.device=$1"
}

# time_peer JOB PEER DATA
time_peer() {
  "$python" -c 'import h5py, psutil, torch, torchvision; assert torch.cuda.is_available()' 2>/dev/null ||
    skip "$python lacks PyTorch for CUDA, torchvision, h5py or psutil. Set CHECK_PYTHON."
  local rate
  rate=$(PEER_DEVICE=cuda PYTHONPATH=$root/python "$python" "$root/benchmarks/peers.py" "$1" "$2" "$3" \
    paper/model.safetensors 3 "$batch" | json_number images_per_second)
  awk -v ours="$(cat "$1.rate")" -v peer="$rate" 'BEGIN { printf "%s images/s; swaflow is %.2f times as fast\n", peer, ours / peer }'
}

mapfile -t functions < <(compgen -A function)
export -f "${functions[@]}"

step 30 "The device and its self-test" check_device
step 90 "The CUDA tests" run_cuda_tests
step 45 "The demo" swaflow demo --out demo
step 60 "The best recipe learns, and resumes to the same model" resume_best
step 60 "One rank's losses are the CPU's" compare_losses 1 fp32,true,0.01 fp32,false,0.01 tf32,true,0.01 auto,true,0.03
step 60 "Two ranks' losses are the CPU's" compare_losses 2 fp32,true,0.01 fp32,false,0.01
step 40 "A killed rank ends the other" kill_rank
step 45 "The paper's recipe at 224 pixels" train_paper
step 45 "Packing data for the timings" pack_many
for job in train step infer eval; do step 30 "Speed of $job" time_swaflow "$job"; done
step 45 "PyTorch's training, with DataLoader and eager autocast" time_peer train "PyTorch eager" data
step 40 "Our kernel under compute-sanitizer" sanitize_kernel
for job in step infer; do step 30 "Speed of $job without CUDA graphs" time_swaflow "$job" --no-cuda-graph; done
for precision in fp32 tf32; do step 30 "Speed of step in $precision" time_swaflow step --precision "$precision"; done
step 30 "Speed of infer in fp16" time_swaflow infer --precision fp16
for device in cpu cuda; do step 30 "Speed of label with the detector on $device" time_labelling "$device"; done
step 120 "PyTorch's inference, with torch.compile" time_peer infer torch.compile demo/data
step 180 "PyTorch's training, compiled, on resident data" time_peer train "CUDA graphs on resident data" demo/data

printf '\n== Summary\n'
printf '%s\n' "${summary[@]}"
((failures == 0))
