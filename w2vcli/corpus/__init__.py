"""Word counting, vocabulary selection and encoding of a corpus as word ids."""
