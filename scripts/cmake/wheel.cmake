# What a wheel holds. The package's folder is laid out as a prefix, so the parts find each other as they do elsewhere.
set(package twinvox)
function(twinvox_wheel_target target folder)
  if(TARGET ${target})
    cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY / OUTPUT_VARIABLE from)
    file(RELATIVE_PATH way ${from} /lib)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/${way} INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} COMPONENT wheel RUNTIME DESTINATION ${package}/${folder} COMPONENT wheel
      LIBRARY DESTINATION ${package}/${folder} COMPONENT wheel NAMELINK_SKIP)
  endif()
endfunction()

install(TARGETS _core DESTINATION ${package} COMPONENT wheel)
install(DIRECTORY lib/python/twinvox DESTINATION . COMPONENT wheel FILES_MATCHING PATTERN *.py PATTERN py.typed
  PATTERN __pycache__ EXCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/python/twinvox/_core.pyi DESTINATION ${package} COMPONENT wheel)
install(FILES lib/python/_twinvox_program.py DESTINATION . COMPONENT wheel)

twinvox_wheel_target(twinvox_api lib)
twinvox_wheel_target(twinvox bin)
foreach(module twinvox_cuda_plugin twinvox-dicom twinvox-hdf5 twinvox-compound)
  twinvox_wheel_target(${module} lib/twinvox)
endforeach()
if(TARGET tbb)
  # A wheel holds no links, so the file takes the name by which it is loaded.
  install(FILES $<TARGET_FILE:tbb> DESTINATION ${package}/lib RENAME $<TARGET_SONAME_FILE_NAME:tbb> COMPONENT wheel)
endif()
if(TWINVOX_PROGRAM)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share/twinvox DESTINATION ${package}/share USE_SOURCE_PERMISSIONS COMPONENT wheel)
endif()
