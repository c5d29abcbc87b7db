# The parts find each other by relative paths, so the folders under the prefix are fixed, and the whole can be moved.
set(documents share/doc/twinvox)
set(modules twinvox-hdf5 twinvox-compound)
if(TWINVOX_PROGRAM)
  list(APPEND modules twinvox-dicom)
  set_target_properties(twinvox PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS twinvox DESTINATION bin)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share DESTINATION . PATTERN bin EXCLUDE)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share/twinvox/compat/bin DESTINATION share/twinvox/compat FILE_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
endif()
set_target_properties(${modules} twinvox_api PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS ${modules} DESTINATION lib/twinvox)
# This includes those that scripts/add_plugin.sh has put there.
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/twinvox DESTINATION lib FILES_MATCHING PATTERN "libtwinvox-cuda*.so")
# Container images often leave out share/doc.
install(DIRECTORY lib/api/examples DESTINATION share/twinvox)
install(DIRECTORY data docs DESTINATION ${documents})
install(FILES README.md LICENSE CITATION.cff DESTINATION ${documents})
install(FILES LICENSE DESTINATION ${documents} RENAME copyright)

install(TARGETS twinvox_api EXPORT twinvox DESTINATION lib)
install(DIRECTORY lib/api/include/twinvox DESTINATION include)
install(EXPORT twinvox NAMESPACE twinvox:: FILE twinvoxConfig.cmake DESTINATION lib/cmake/twinvox)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(twinvoxConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/twinvoxConfigVersion.cmake DESTINATION lib/cmake/twinvox)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The twinvox project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "cone-beam CT and diffusion MRI correction, on GPU or CPU")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Takes the command lines and files of RTK's rtkfdk and of FSL's eddy and topup.
Includes launchers under those names, which stay off the PATH, and a C++ library.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# CPack's own shlibs file comes with a warning about each plug-in.
file(CONFIGURE OUTPUT debian/shlibs CONTENT "libtwinvox 1 twinvox (>= ${PROJECT_VERSION})\n")
file(CONFIGURE OUTPUT debian/triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/debian/shlibs ${PROJECT_BINARY_DIR}/debian/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
