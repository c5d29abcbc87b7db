file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(twinvox ${sources})
target_link_libraries(twinvox PRIVATE twinvox_jobs)
add_dependencies(twinvox twinvox-dicom)
if(TARGET twinvox_cuda_plugin)
  add_dependencies(twinvox twinvox_cuda_plugin)
endif()

set(share ${PROJECT_BINARY_DIR}/share)
# Debian's zsh reads the first of its two folders under /usr/local, and the second under /usr.
add_custom_command(OUTPUT ${share}/man/man1/twinvox.1 DEPENDS twinvox VERBATIM
  COMMAND twinvox reference --format bash --output ${share}/bash-completion/completions
  COMMAND twinvox reference --format zsh --output ${share}/zsh/site-functions
  COMMAND twinvox reference --format zsh --output ${share}/zsh/vendor-completions
  COMMAND twinvox reference --format man --output ${share}/man/man1)
add_custom_target(twinvox_pages ALL DEPENDS ${share}/man/man1/twinvox.1)
