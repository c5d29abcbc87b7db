# For environment.yml, which has no niftilib. Without a network, set FETCHCONTENT_SOURCE_DIR_NIFTILIB to its source.
include(FetchContent)
FetchContent_Declare(niftilib GIT_REPOSITORY https://github.com/NIFTI-Imaging/nifti_clib.git GIT_TAG v3.0.1 GIT_SHALLOW ON
  SOURCE_SUBDIR no-project-here)
FetchContent_MakeAvailable(niftilib)
add_library(niftilib STATIC ${niftilib_SOURCE_DIR}/nifti2/nifti2_io.c ${niftilib_SOURCE_DIR}/znzlib/znzlib.c)
target_include_directories(niftilib SYSTEM PUBLIC ${niftilib_SOURCE_DIR}/nifti2 ${niftilib_SOURCE_DIR}/znzlib)
target_compile_definitions(niftilib PUBLIC HAVE_ZLIB)
target_link_libraries(niftilib PUBLIC ZLIB::ZLIB)
set_target_properties(niftilib PROPERTIES UNITY_BUILD OFF)
