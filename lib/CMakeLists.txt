twinvox_library(twinvox_numerics numerics)
target_link_libraries(twinvox_numerics PUBLIC twinvox_core)

twinvox_library(twinvox_operation operation)
target_link_libraries(twinvox_operation PUBLIC twinvox_cpu Threads::Threads ${CMAKE_DL_LIBS})

twinvox_library(twinvox_ct ct)
twinvox_unit(ct ct)
target_link_libraries(twinvox_ct PUBLIC twinvox_operation PRIVATE Eigen3::Eigen)

twinvox_library(twinvox_registration registration)
twinvox_unit(registration registration)
target_link_libraries(twinvox_registration PUBLIC twinvox_operation twinvox_numerics PRIVATE Eigen3::Eigen)

twinvox_library(twinvox_dwi dwi)
twinvox_unit(dwi dwi)
target_link_libraries(twinvox_dwi PUBLIC twinvox_registration PRIVATE Eigen3::Eigen)

twinvox_library(twinvox_options options)
target_compile_options(twinvox_options PRIVATE -O1)  # It only sets up the work.
target_link_libraries(twinvox_options PUBLIC twinvox_io)
# topup's usual configurations are part of the program, so that their bare names work anywhere.
file(GLOB configurations CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/flirtsch/*.cnf)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${configurations})
foreach(path IN LISTS configurations)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"(${text})\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/topup_configurations.inc CONTENT "${entries}")
target_include_directories(twinvox_options PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

if(NOT TWINVOX_SCANNER_FILES)
  # Only geometries and checkpoints.
  add_library(twinvox_io STATIC io/file/checksum.cpp io/file/file.cpp io/file/paged_file.cpp io/file/shared_file.cpp
    io/file/table.cpp io/job/earlier_records.cpp io/job/file_store.cpp io/scanner/geometry_vectors.cpp
    io/scanner/geometry_xml.cpp)
  target_compile_definitions(twinvox_io PRIVATE TWINVOX_WITHOUT_ISAL)
  target_link_libraries(twinvox_io PUBLIC twinvox_ct twinvox_dwi PRIVATE pugixml::pugixml ZLIB::ZLIB)
  return()
endif()

add_library(twinvox_io STATIC)
foreach(folder bids file fsl hdf5 image job scanner transform)
  twinvox_sources(twinvox_io io/${folder})
endforeach()
twinvox_unit(files io/bids io/file io/fsl io/hdf5 io/image io/job io/scanner io/transform)
target_link_libraries(twinvox_io PUBLIC twinvox_ct twinvox_dwi PRIVATE
  niftilib isal pugixml::pugixml TIFF::TIFF ZLIB::ZLIB nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# Libraries that few runs need lie behind modules. libgsf's licence, the LGPL, also asks for dynamic linking.
add_library(twinvox-hdf5 MODULE io/modules/hdf5_module.cpp)
target_include_directories(twinvox-hdf5 PRIVATE .)
target_link_libraries(twinvox-hdf5 PRIVATE HDF5::HDF5)
add_library(twinvox-compound MODULE io/modules/compound_module.cpp)
target_include_directories(twinvox-compound PRIVATE .)
target_link_libraries(twinvox-compound PRIVATE PkgConfig::gsf)

if(NOT TWINVOX_PROGRAM)
  return()
endif()

# The readers of twinvox_io that need ITK. The library has refusals in their place.
add_library(twinvox_itk OBJECT io/itk/itk_formats.cpp io/itk/nrrd_format.cpp)
target_include_directories(twinvox_itk SYSTEM PRIVATE ${ITK_INCLUDE_DIRS})
target_link_libraries(twinvox_itk PUBLIC twinvox_io PRIVATE ITKCommon ITKIOImageBase ITKIOMeta ITKNrrdIO ITKIOPNG)

# Loading GDCM takes 40 ms, so only runs that read DICOM pay for it.
add_library(twinvox-dicom MODULE io/itk/dicom_module.cpp)
target_include_directories(twinvox-dicom SYSTEM PRIVATE ${ITK_INCLUDE_DIRS})
target_include_directories(twinvox-dicom PRIVATE .)
target_link_libraries(twinvox-dicom PRIVATE gdcmMSFF gdcmDICT gdcmDSED gdcmCommon)

twinvox_library(twinvox_compare compare)
target_link_libraries(twinvox_compare PUBLIC twinvox_report PRIVATE nlohmann_json::nlohmann_json pugixml::pugixml)

twinvox_library(twinvox_report report)
target_link_libraries(twinvox_report PUBLIC twinvox_io PRIVATE PNG::PNG nlohmann_json::nlohmann_json)

twinvox_library(twinvox_run run)
twinvox_unit(run run)
target_compile_options(twinvox_run PRIVATE -O1)  # It only organises the work.
target_link_libraries(twinvox_run PUBLIC twinvox_compare PRIVATE nlohmann_json::nlohmann_json)

twinvox_library(twinvox_batch batch)
target_compile_options(twinvox_batch PRIVATE -O1)  # It only waits for other processes.
target_link_libraries(twinvox_batch PUBLIC twinvox_run PRIVATE nlohmann_json::nlohmann_json)
