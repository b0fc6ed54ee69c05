-stack 0x1000

MEMORY
{
    L2SRAM   : origin = 0x00800000, length = 0x00080000   /* each core's own */
    MSMCSRAM : origin = 0x0C000000, length = 0x00400000
}

SECTIONS
{
    .text > MSMCSRAM
    .const > MSMCSRAM
    .shared > MSMCSRAM

    .stack > L2SRAM
    .far > L2SRAM
    .fardata > L2SRAM
    GROUP { .neardata .rodata .bss } > L2SRAM
}
