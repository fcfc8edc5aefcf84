lanewise_folder(frontend PCH mlir USES lanewise_bundle lanewise_kernels)
