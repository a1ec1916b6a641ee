# What the wheel bundles. These bring their own dependencies, such as OpenSSL, at the newest releases that fit.
dependencies:
  - jansson =2.15
  - libedit =3.1
  - libgrpc =1.80
  - libsqlite =3
  - libwebsockets =4.3
  - libzip =1
  - onednn =3.13=omp_*
  - protobuf-c =1.5
  - xxhash =0.8
