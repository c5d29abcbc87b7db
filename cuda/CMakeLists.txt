twinvox_library(twinvox_cuda . plugin.cpp)
target_link_libraries(twinvox_cuda PUBLIC twinvox_core ${CMAKE_DL_LIBS})
target_include_directories(twinvox_cuda SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(twinvox_cuda PUBLIC
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--extended-lambda;-Wno-deprecated-gpu-targets;-Xcompiler=-Wall,-Wextra>")
string(REPLACE ";" " " architectures "${CMAKE_CUDA_ARCHITECTURES}")
target_compile_definitions(twinvox_cuda PRIVATE TWINVOX_CUDA_ARCHITECTURES="${architectures}")

add_library(twinvox_cuda_plugin MODULE plugin.cpp)
target_link_libraries(twinvox_cuda_plugin PRIVATE twinvox_cuda)
set_target_properties(twinvox_cuda_plugin PROPERTIES OUTPUT_NAME twinvox-cuda${TWINVOX_CUDA_MAJOR})
