dependencies:
  - gcc_impl_linux-64 =12
  - sysroot_linux-64 =2.28
  - patchelf >=0.19  # for --rename-dynamic-symbols
  - python =3.10  # the stable ABI must be compiled with the headers of the oldest release that it serves
