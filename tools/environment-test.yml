# What only tests and lint need. It is never on the program's library path.
channels:
  - conda-forge
dependencies:
  - python=3.13
  - pytorch=2.10=cpu_mkl*
  - torchvision=0.25=cpu*
  - safetensors
  - onnx
  - onnxruntime=*=*cpu
  - tensorboard
  - h5py
  - pillow
  - pillow-heif
  - pandas
  - pyarrow
  - ffmpeg=*=gpl*
  - minio-server
  - pytest
  - pytest-xdist
  - selenium
  - firefox
  - geckodriver
  - gtk3
  - alsa-lib
  - clang-tools=22.1
  - clang-22=22.1
  - ruff
  - mypy
  - shellcheck
