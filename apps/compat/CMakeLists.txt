# A folder that can stand in for FSLDIR. It lies at the same place in the build tree, a bundle and an installation.
set(compat ${PROJECT_BINARY_DIR}/share/twinvox/compat)

# Each is a script with its own name in it: the HCP Pipelines stop if the CPU's and the GPU's eddy are the same file.
function(launchers command)
  foreach(name IN LISTS ARGN)
    configure_file(launcher.in ${compat}/bin/${name} @ONLY FILE_PERMISSIONS
      OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  endforeach()
endfunction()

# QSIPrep takes the highest number on the PATH, so the last is above any of FSL's. None says which CUDA is used.
launchers("eddy" eddy eddy_cuda eddy_cuda8.0 eddy_cuda9.1 eddy_cuda10.2 eddy_cuda11.0 eddy_cuda13.0)
launchers("eddy --backend=cpu" eddy_cpu eddy_openmp)
launchers("eddy_combine" eddy_combine)
# nipype takes any line on the error stream of this one for a failure.
launchers("eddy_correct 2>&1" eddy_correct)
launchers("eddy_quad" eddy_quad)
launchers("topup" topup)
launchers("applytopup" applytopup)
launchers("fdk" rtkfdk)
launchers("weight" rtkwangdisplaceddetectorweighting)
launchers("weight --parker" rtkparkershortscanweighting)
launchers("project" rtkforwardprojections)
launchers("sart" rtksart)
launchers("cg" rtkconjugategradient)
launchers("geometry" rtksimulatedgeometry)
launchers("phantom projections" rtkprojectshepploganphantom)
launchers("phantom volume" rtkdrawshepploganphantom)

file(GLOB configs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/flirtsch/*.cnf)
foreach(config IN LISTS configs)
  get_filename_component(name ${config} NAME)
  configure_file(${config} ${compat}/etc/flirtsch/${name} COPYONLY)
endforeach()

# Callers decide from this which options they may send.
file(CONFIGURE OUTPUT ${compat}/etc/fslversion CONTENT "6.0.7\n")
# By this, 'twinvox env' tells these folders from a real FSL.
file(CONFIGURE OUTPUT ${compat}/etc/twinvoxversion CONTENT "${PROJECT_VERSION}\n")

file(CREATE_LINK share/twinvox/compat ${PROJECT_BINARY_DIR}/compat SYMBOLIC)
