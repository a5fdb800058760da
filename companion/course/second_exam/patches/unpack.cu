// %%cuda unpack
// 32 weights of 5 bits. Byte i of `low` has the low four bits of weight i, and above
// them those of weight i + 16. Bit i of `high` is the fifth bit of weight i.
struct Block { float scale; unsigned high; unsigned low[4]; };

__global__ void unpack(const Block* blocks, float4* weights, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, part = i % 8;  // 4 weights each
  if (i >= 8 * count) return;
  const Block& block = blocks[i / 8];
  const unsigned fifths = block.high >> 4 * part;
  unsigned codes = block.low[part % 4] >> 4 * (part / 4) & 0x0F0F0F0F;  // a byte each
  for (int j = 0; j < 4; ++j)
    codes |= (fifths >> j & 1) << (8 * j + 4);
  auto weight = [&](int j) { return block.scale * ((int)(codes >> 8 * j & 0xFF) - 16); };
  weights[i] = make_float4(weight(0), weight(1), weight(2), weight(3));
}
