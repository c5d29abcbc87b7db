file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(TWINVOX_SCANNER_FILES)
  list(FILTER sources EXCLUDE REGEX /no_scan_files.cpp$)
else()
  list(FILTER sources EXCLUDE REGEX "/(scan_files|no_itk).cpp$")
endif()
add_library(twinvox_api SHARED ${sources})
# Only one file has loops over samples. The others set up the work, and optimising them would lengthen the build.
target_compile_options(twinvox_api PRIVATE -O1)
set_source_files_properties(samples.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_include_directories(twinvox_api PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(twinvox_api PUBLIC cxx_std_20)
target_link_libraries(twinvox_api PRIVATE twinvox_options)
target_link_options(twinvox_api PRIVATE
  LINKER:--no-undefined LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# It finds the plug-ins in the folder twinvox beside itself.
set_target_properties(twinvox_api PROPERTIES OUTPUT_NAME twinvox EXPORT_NAME twinvox SOVERSION 1 VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
