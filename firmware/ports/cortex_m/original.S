/* The policy as it was exported. The firmware never writes to it. */
    .section .original, "a"
    .incbin "policy.fuze"
