find_package(GTest REQUIRED)
twinvox_import(rapidcheck rapidcheck.h rapidcheck)
set(test_modules ${PROJECT_BINARY_DIR}/lib/twinvox-test)

file(GLOB references CONFIGURE_DEPENDS reference/*.cpp)
add_library(twinvox_reference STATIC ${references})
target_link_libraries(twinvox_reference PUBLIC twinvox_core)

include(GoogleTest)
set(discovery DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
add_executable(twinvox-tests)
target_link_libraries(twinvox-tests PRIVATE twinvox_reference GTest::gmock GTest::gtest_main rapidcheck highway)
gtest_discover_tests(twinvox-tests ${discovery} TEST_FILTER -RealGpu*:*/cuda PROPERTIES TIMEOUT 600)
# Some of these take all of the card's memory, or measure it.
gtest_discover_tests(twinvox-tests ${discovery} TEST_FILTER RealGpu*:*/cuda PROPERTIES TIMEOUT 600 RUN_SERIAL ON)

if(NOT TWINVOX_PROGRAM)
  # The kernels and the methods, which need no files.
  foreach(folder core ct dwi numerics registration)
    twinvox_sources(twinvox-tests ${folder})
  endforeach()
  target_sources(twinvox-tests PRIVATE support/backends.cpp support/data.cpp support/simulated_scan.cpp ../lib/api/no_itk.cpp)
  target_link_libraries(twinvox-tests PRIVATE twinvox_io)
  return()
endif()

foreach(folder api apps batch compare core ct dwi io numerics operation registration run support)
  twinvox_sources(twinvox-tests ${folder})
endforeach()
twinvox_unit(program api apps batch compare operation run support)
twinvox_unit(methods core ct dwi io numerics registration)
target_include_directories(twinvox-tests SYSTEM PRIVATE ${ITK_INCLUDE_DIRS})
target_link_libraries(twinvox-tests PRIVATE twinvox_batch twinvox_itk
  nlohmann_json::nlohmann_json pugixml::pugixml ITKIOMeta ITKIONRRD ITKIOPNG ITKIOGDCM TIFF::TIFF PNG::PNG ZLIB::ZLIB)
# Optimising the tests themselves would double the time of the build.
target_compile_options(twinvox-tests PRIVATE -O0)
add_dependencies(twinvox-tests twinvox)
target_link_libraries(twinvox-tests PRIVATE twinvox_api)

# Plug-ins that fail on request: one that computes on the CPU, and one around the real plug-in.
function(faulty_plugin name)
  add_library(${name} MODULE plugins/faulty_backend.cpp ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${test_modules})
  add_dependencies(twinvox-tests ${name})
endfunction()

faulty_plugin(pretend-gpu plugins/pretend_gpu.cpp)
target_link_libraries(pretend-gpu PRIVATE twinvox_cpu)

# Preloaded, these stand in for a cluster's surroundings.
foreach(name network-disk few-threads)
  string(REPLACE - _ file ${name})
  add_library(${name} MODULE plugins/${file}.cpp)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${test_modules} CXX_VISIBILITY_PRESET default)
  add_dependencies(twinvox-tests ${name})
endforeach()

if(TARGET twinvox_cuda)
  faulty_plugin(provoked-gpu plugins/provoked_gpu.cu)
  target_link_libraries(provoked-gpu PRIVATE twinvox_cuda)
  target_compile_definitions(provoked-gpu PRIVATE TWINVOX_REAL_PLUGIN="$<TARGET_FILE_NAME:twinvox_cuda_plugin>")

  add_library(fake-driver MODULE plugins/fake_driver.cpp)
  set_target_properties(fake-driver PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${test_modules}/driver OUTPUT_NAME cuda SUFFIX .so.1)
  add_dependencies(twinvox-tests fake-driver)
endif()

add_test(NAME Reference.IsCurrent COMMAND ${PROJECT_SOURCE_DIR}/scripts/reference.sh --check)
add_test(NAME Installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh ${CMAKE_CURRENT_SOURCE_DIR}/installed)
add_test(NAME Clients.MRtrix3 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh ${CMAKE_CURRENT_SOURCE_DIR}/clients/test_mrtrix.py)
add_test(NAME Clients.Nipype COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh ${CMAKE_CURRENT_SOURCE_DIR}/clients/test_nipype.py)
add_test(NAME Clients.Formats COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh ${CMAKE_CURRENT_SOURCE_DIR}/clients/test_formats.py)
add_test(NAME Clients.Outputs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh ${CMAKE_CURRENT_SOURCE_DIR}/clients/test_outputs.py)
add_test(NAME Clients.Scanners COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh ${CMAKE_CURRENT_SOURCE_DIR}/clients/test_scanners.py)
add_test(NAME Clients.Fields COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh ${CMAKE_CURRENT_SOURCE_DIR}/clients/test_fields.py)
add_test(NAME Clients.Radiotherapy COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh ${CMAKE_CURRENT_SOURCE_DIR}/clients/test_radiotherapy.py)
add_test(NAME Stored COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh ${CMAKE_CURRENT_SOURCE_DIR}/stored)
add_test(NAME Scripts COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh ${CMAKE_CURRENT_SOURCE_DIR}/scripts)
foreach(part bids deformations faults invariance steps tools)
  add_test(NAME Studies.${part} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh ${CMAKE_CURRENT_SOURCE_DIR}/studies/test_${part}.py)
endforeach()
set_tests_properties(Reference.IsCurrent Installed Clients.MRtrix3 Clients.Nipype Clients.Formats Stored Scripts
  Clients.Outputs Clients.Scanners Clients.Fields Clients.Radiotherapy
  Studies.bids Studies.deformations Studies.faults Studies.invariance Studies.steps Studies.tools PROPERTIES
  ENVIRONMENT TWINVOX_BUILD_DIR=${PROJECT_BINARY_DIR} TIMEOUT 600 COST 100
  SKIP_RETURN_CODE 77 SKIP_REGULAR_EXPRESSION "= [0-9]+ skipped in ")
if(TWINVOX_PYTHON)
  add_test(NAME Python COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh ${CMAKE_CURRENT_SOURCE_DIR}/python)
  set_tests_properties(Python PROPERTIES TIMEOUT 600 COST 200 SKIP_RETURN_CODE 77
    ENVIRONMENT "TWINVOX_BUILD_DIR=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endif()
# Their images are too small to keep two threads busy, and the other tests want the processors.
set_property(TEST Studies.bids Studies.deformations Studies.faults Studies.invariance Studies.steps Studies.tools
  APPEND PROPERTY ENVIRONMENT OMP_NUM_THREADS=1)
