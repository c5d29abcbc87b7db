# Builds twinvox on any Linux, without root. docs/install.md has the commands.
name: twinvox
channels: [conda-forge]
variables:
  TWINVOX_SYSTEM_PACKAGES: "0"
dependencies:
  - gcc=14
  - gxx=14
  - cuda-nvcc=13.0
  - binutils
  - cmake
  - ninja
  - git
  - patchelf
  - pkg-config
  - python=3.12
  - pip
  - libitk-devel=5.4
  - eigen
  - libhwy
  - tbb-devel
  - isa-l
  - zlib
  - libpng
  - libtiff
  - pugixml
  - fmt
  - nlohmann_json
  - hdf5
  - libgsf
  - glib
  - libxml2-devel
  - gtest
  - gmock
  - rapidcheck
