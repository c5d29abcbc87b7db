twinvox_library(twinvox_cpu .)
target_link_libraries(twinvox_cpu PUBLIC twinvox_core PRIVATE highway)
target_compile_options(twinvox_cpu PRIVATE -ffp-contract=fast)
