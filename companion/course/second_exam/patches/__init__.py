"""Each kernel as it stands, beside a module with its contract, its reference and its patch."""
