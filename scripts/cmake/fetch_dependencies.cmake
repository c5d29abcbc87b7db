# For pip, whose user may have nothing but a compiler: what the operations need is downloaded and built, unless the system
# has it. The versions are Debian 12's. Without a network, set FETCHCONTENT_SOURCE_DIR_<NAME> to each one's source.
include(FetchContent)

function(twinvox_declare name repository tag)
  cmake_parse_arguments(PARSE_ARGV 3 arg ONLY_SOURCE "" FIND)
  if(arg_ONLY_SOURCE)
    set(folder SOURCE_SUBDIR no-project-here)
  endif()
  FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON SYSTEM ${folder}
    FIND_PACKAGE_ARGS ${arg_FIND})
endfunction()

twinvox_declare(fmt https://github.com/fmtlib/fmt.git 9.1.0 FIND 9...<11)
twinvox_declare(pugixml https://github.com/zeux/pugixml.git v1.13)
twinvox_declare(Eigen3 https://gitlab.com/libeigen/eigen.git 3.4.0 ONLY_SOURCE FIND 3.4 NO_MODULE)
twinvox_declare(ZLIB https://github.com/madler/zlib.git v1.2.13 ONLY_SOURCE)
# Highway's interface changes from version to version, and Debian's CMake package names files that it does not ship.
FetchContent_Declare(highway GIT_REPOSITORY https://github.com/google/highway.git GIT_TAG 1.0.3 GIT_SHALLOW ON
  SOURCE_SUBDIR no-project-here)
# FIND_PACKAGE_ARGS would set TBB_DIR, and oneTBB builds nothing when that is set.
FetchContent_Declare(TBB GIT_REPOSITORY https://github.com/uxlfoundation/oneTBB.git GIT_TAG v2021.8.0 GIT_SHALLOW ON SYSTEM)
find_package(TBB 2021 QUIET)

block(PROPAGATE eigen3_SOURCE_DIR zlib_SOURCE_DIR)
  # These projects are built as their authors do it.
  set(CMAKE_UNITY_BUILD OFF)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(BUILD_SHARED_LIBS OFF)
  FetchContent_MakeAvailable(fmt pugixml Eigen3 ZLIB)
  # A process must have one copy of oneTBB, so it is a shared library.
  set(BUILD_SHARED_LIBS ON)
  set(CMAKE_CXX_VISIBILITY_PRESET default)
  set(TBB_TEST OFF)
  set(TBB_STRICT OFF)
  set(TBBMALLOC_BUILD OFF)
  set(TBB_ENABLE_IPO OFF)
  set(TBB_DISABLE_HWLOC_AUTOMATIC_SEARCH ON)
  if(NOT TBB_FOUND)
    FetchContent_MakeAvailable(TBB)
  endif()
endblock()

if(NOT TARGET Eigen3::Eigen)
  add_library(Eigen3::Eigen INTERFACE IMPORTED)
  target_include_directories(Eigen3::Eigen SYSTEM INTERFACE ${eigen3_SOURCE_DIR})
endif()
if(NOT TARGET ZLIB::ZLIB)
  # Checkpoints need only its checksum.
  add_library(zlib_checksum STATIC ${zlib_SOURCE_DIR}/crc32.c)
  target_include_directories(zlib_checksum SYSTEM PUBLIC ${zlib_SOURCE_DIR})
  add_library(ZLIB::ZLIB ALIAS zlib_checksum)
endif()

twinvox_import(highway hwy/highway.h hwy)
if(NOT TARGET highway)
  FetchContent_MakeAvailable(highway)
  set(source ${highway_SOURCE_DIR}/hwy)
  add_library(highway STATIC ${source}/aligned_allocator.cc ${source}/per_target.cc ${source}/targets.cc)
  target_include_directories(highway SYSTEM PUBLIC ${highway_SOURCE_DIR})
  target_compile_definitions(highway PUBLIC HWY_STATIC_DEFINE)
  set_target_properties(highway PROPERTIES UNITY_BUILD OFF)
endif()
