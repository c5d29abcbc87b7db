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

twinvox_library(twinvox_io io io/itk/dicom_module.cpp io/modules/hdf5_module.cpp io/modules/compound_module.cpp)
twinvox_unit(files io/bids io/file io/fsl io/hdf5 io/image io/job io/scanner io/transform)
target_include_directories(twinvox_io SYSTEM PRIVATE ${ITK_INCLUDE_DIRS})
target_link_libraries(twinvox_io PUBLIC twinvox_ct twinvox_dwi PRIVATE
  ITKCommon ITKIOImageBase ITKIOMeta ITKNrrdIO ITKIOPNG niftilib isal pugixml::pugixml
  TIFF::TIFF PNG::PNG ZLIB::ZLIB nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# Loading GDCM takes 40 ms, so only runs that read DICOM pay for it.
add_library(twinvox-dicom MODULE io/itk/dicom_module.cpp)
target_include_directories(twinvox-dicom SYSTEM PRIVATE ${ITK_INCLUDE_DIRS})
target_include_directories(twinvox-dicom PRIVATE .)
target_link_libraries(twinvox-dicom PRIVATE gdcmMSFF gdcmDICT gdcmDSED gdcmCommon)

# The same goes for HDF5, and for the compound files of Zeiss. libgsf's licence, the LGPL, asks for dynamic linking.
add_library(twinvox-hdf5 MODULE io/modules/hdf5_module.cpp)
target_include_directories(twinvox-hdf5 PRIVATE .)
target_link_libraries(twinvox-hdf5 PRIVATE PkgConfig::hdf5)
add_library(twinvox-compound MODULE io/modules/compound_module.cpp)
target_include_directories(twinvox-compound PRIVATE .)
target_link_libraries(twinvox-compound PRIVATE PkgConfig::gsf)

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
