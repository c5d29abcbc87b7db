twinvox_library(twinvox_cpu .)
twinvox_sources(twinvox_cpu ../lib/simd)
target_link_libraries(twinvox_cpu PUBLIC twinvox_core PRIVATE highway)
target_compile_options(twinvox_cpu PRIVATE -ffp-contract=fast)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Each instruction set is a copy of every kernel. SSSE3 is from before 2008, and those after AVX-512 add nothing for floats.
  target_compile_definitions(twinvox_cpu PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|(HWY_AVX3-1))")
else()
  # The kernels keep vectors in structures, which Arm's SVE does not allow.
  target_compile_definitions(twinvox_cpu PRIVATE HWY_COMPILE_ONLY_STATIC)
endif()
# Highway includes each kernel's file again for every instruction set.
set_target_properties(twinvox_cpu PROPERTIES UNITY_BUILD OFF)
