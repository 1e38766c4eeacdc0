# What building and running swaflow needs. ./run installs it; tools/environment-cuda.yml replaces libtorch for a GPU.
name: swaflow
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config=0.29
  - tbb-devel=2023.1
  - libopencv=4.13=headless*
  - libjpeg-turbo=3.2
  - libpng=1.6
  - libtiff=4
  - libheif=1.19
  - libjxl=0.11
  - libraw=0.22
  - ffmpeg=8=lgpl*
  # This brings the AWS SDK, which the S3 module uses directly.
  - libarrow=24=*cpu
  - libparquet=24
  - hdf5=2.1
  - highfive=3.3
  - libarchive=3.8
  - libboost-devel=1.91
  - icu=78
  - yaml-cpp=0.8
  - nlohmann_json=3.12
  - inja=3.5
  - cpp-httplib=0.43
  - onnxruntime-cpp=1.24=*cpu
  - nanobind=2.12
  - xxhash=0.8
  - libcurl=8
  - openssl=3
  - gtest=1.18
  - scikit-image=0.26
  - libtorch=2.10=cpu_mkl*
