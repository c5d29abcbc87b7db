if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# The program finds its plug-ins in ../lib/twinvox: in the build tree and in a bundle alike.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/twinvox)

# Without errno and traps, loops that take square roots or compare floats vectorise. No result changes.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-fno-math-errno;-fno-trapping-math>")
# Arm would fuse multiplications and additions in some copies of a loop and not in others. The kernels turn this back on.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)
# Designated initialisers leave members at their defaults on purpose.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-missing-field-initializers>)
# These notes concern linking with what much older compilers built.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-psabi>)
if(TWINVOX_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror> $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()
add_link_options(LINKER:--as-needed)

# The source files in a folder and below it, less those that further arguments name.
function(twinvox_sources target folder)
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  string(REGEX REPLACE "/$" "" folder ${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.cu)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  list(REMOVE_ITEM sources ${ARGN} "")
  target_sources(${target} PRIVATE ${sources})
  # A unity build compiles each folder as one unit.
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH parent)
    cmake_path(GET parent FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

# In a unity build these folders, and those below them, become the one unit `name`. They then share the parsing of
# their headers and the instances of their templates, which is most of what the compiler and the linter do.
function(twinvox_unit name)
  foreach(folder IN LISTS ARGN)
    file(GLOB_RECURSE sources ${folder}/*.cpp)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${name})
  endforeach()
endfunction()

function(twinvox_library name folder)
  add_library(${name} STATIC)
  twinvox_sources(${name} ${folder} ${ARGN})
endfunction()

# Debian's CMake packages for some libraries name files that it does not ship. The target exists only if all is found.
function(twinvox_import target header)
  cmake_parse_arguments(PARSE_ARGV 2 arg OPTIONAL "" "")
  if(NOT SKBUILD AND NOT arg_OPTIONAL)
    set(required REQUIRED)
  endif()
  find_path(${target}_INCLUDE ${header} PATH_SUFFIXES nifti ${required})
  set(parts ${${target}_INCLUDE})
  foreach(library IN LISTS arg_UNPARSED_ARGUMENTS)
    find_library(${library}_LIBRARY ${library} ${required})
    list(APPEND parts ${${library}_LIBRARY})
  endforeach()
  if(NOT parts MATCHES NOTFOUND)
    list(POP_FRONT parts)
    add_library(${target} INTERFACE IMPORTED)
    target_include_directories(${target} SYSTEM INTERFACE ${${target}_INCLUDE})
    target_link_libraries(${target} INTERFACE ${parts})
  endif()
endfunction()

# g++ 12 warns falsely about joining strings (GCC bug 105329).
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>)
  # And, depending on what else is in a large unit, about the fill character of fmt 9.
  if(CMAKE_UNITY_BUILD)
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-stringop-overflow>)
  endif()
endif()
# Later ones take any reference that a call returns for one into its temporary arguments.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-reference>)
endif()
