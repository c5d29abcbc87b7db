add_executable(twinvox)
twinvox_sources(twinvox .)
twinvox_unit(apps ${CMAKE_CURRENT_SOURCE_DIR})
# The commands only set up the work, and optimising them further would lengthen the build.
target_compile_options(twinvox PRIVATE -O1)

# The commands, in the order of the help. For each NAME, a file here defines Command NAME_command(CommonOptions&).
set(commands
  fdk weight project sart cg mbir geometry calibrate phantom_projections phantom_volume
  dwi denoise degibbs fieldmap biasfield tensor eddy topup applytopup eddy_combine eddy_correct eddy_quad phantom_dwi
  register resample
  info compare verify batch devices env reference)
foreach(name IN LISTS commands)
  string(APPEND declarations "Command ${name}_command(CommonOptions&);\n")
  string(APPEND calls "${name}_command(common), ")
endforeach()
file(CONFIGURE OUTPUT generated/commands.inc CONTENT
  "${declarations}static std::vector<Command> listed_commands(CommonOptions& common) { return {${calls}}; }\n")

target_include_directories(twinvox PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

target_link_libraries(twinvox PRIVATE twinvox_batch twinvox_options twinvox_itk)
add_dependencies(twinvox twinvox-dicom twinvox-hdf5 twinvox-compound)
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
