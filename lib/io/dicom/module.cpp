#include <itkGDCMImageIO.h>

extern "C" __attribute__((visibility("default"))) void twinvox_new_dicom_io(itk::ImageIOBase::Pointer* io) {
  *io = itk::GDCMImageIO::New().GetPointer();
}
