# The full program, its libraries and headers, and the Python package. docs/install.md says how to build it.
package:
  name: swaflow
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not (linux and x86_64)
  # The CMake package names the folder of the compiler's libraries, which must be the one that users install into.
  merge_build_and_host_envs: true
  script:
    # The flags are those that swaflow is tested and measured with, and pip fetches the face detector.
    - unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS PIP_NO_INDEX
    - >-
      cmake -G Ninja -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DSWAFLOW_PYTHON=ON
      -DSWAFLOW_RAW=ON -DSWAFLOW_JPEG_XL=ON -DSWAFLOW_PARQUET=ON -DSWAFLOW_VIDEO=ON -DSWAFLOW_S3=ON
      -DCMAKE_PREFIX_PATH="$PREFIX" -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_INSTALL_LIBDIR=lib
    - source tools/environments.sh
    - cmake --build build --parallel "$(compile_jobs)"
    - cmake --install build --strip

requirements:
  # Those of environment.yml, less ccache and gtest, and the AWS SDK that Arrow brings.
  # The libraries' own packages add them to `run`.
  host:
    - gxx_linux-64 14.4.*
    - sysroot_linux-64 2.28.*
    - cmake 4.4.*
    - ninja 1.13.*
    - pkg-config 0.29.*
    - tbb-devel 2023.1.*
    - libopencv 4.13.* headless*
    - libjpeg-turbo 3.2.*
    - libpng 1.6.*
    - libtiff 4.*
    - libheif 1.19.*
    - libjxl 0.11.*
    - libraw 0.22.*
    - ffmpeg 8.* lgpl*
    - libarrow 24.* *cpu
    - libparquet 24.*
    - hdf5 2.1.*
    - highfive 3.3.*
    - libarchive 3.8.*
    - libboost-devel 1.91.*
    - icu 78.*
    - yaml-cpp 0.8.*
    - nlohmann_json 3.12.*
    - inja 3.5.*
    - cpp-httplib 0.43.*
    - onnxruntime-cpp 1.24.* *cpu
    - nanobind 2.12.*
    - xxhash 0.8.*
    - libcurl 8.*
    - openssl 3.*
    - scikit-image 0.26.*
    - libtorch 2.10.* cpu_mkl*
    - aws-sdk-cpp
    - aws-crt-cpp
    - python
    - pip
  run:
    - _openmp_mutex
    - python
    - numpy

tests:
  - python:
      imports: [swaflow]
      pip_check: false
  - script:
      - swaflow doctor
      - swaflow label "$PREFIX/share/swaflow/photos/astronaut.png" | grep happiness

about:
  summary: Fast image loading and facial expression recognition, on dataflow graphs
  license: Apache-2.0
  license_file: LICENSE
