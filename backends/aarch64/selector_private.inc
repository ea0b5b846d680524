  const ir::Function* source_ = nullptr;
  Function* out_ = nullptr;
  Target target_;
