twinvox_library(twinvox_cpu .)
twinvox_sources(twinvox_cpu ../lib/simd)
target_link_libraries(twinvox_cpu PUBLIC twinvox_core PRIVATE highway)
target_compile_options(twinvox_cpu PRIVATE -ffp-contract=fast -Wno-psabi)
# SSSE3 would add a copy of every kernel for processors from before 2008.
target_compile_definitions(twinvox_cpu PRIVATE HWY_DISABLED_TARGETS=HWY_SSSE3)
# Highway includes each kernel's file again for every instruction set.
set_target_properties(twinvox_cpu PROPERTIES UNITY_BUILD OFF)
