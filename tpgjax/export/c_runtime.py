"""The library's small rules in C. An exported file gets those that it needs."""

import math

from envs_jax.trig import ARCTANGENT
from tpgjax.export.c_unit import number

RUNTIME = {
    "clamp": """\
// As after each assignment in training: NaN and subnormals become 0, and infinities finite.
static inline float clamp(float value)
{
    const float size = fabsf(value);
    if (size >= FLT_MIN && size <= FLT_MAX) return value;
    return size > FLT_MAX ? copysignf(FLT_MAX, value) : 0;
}""",
    "clip": """\
static inline float clip(float value, float low, float high)
{
    return value > low ? (value < high ? value : high) : low;
}""",
    "largest": """\
// The place of the largest value, and the first of equal ones.
static inline int largest(const float *values, int count)
{
    int best = 0;
    for (int i = 1; i < count; i++)
        if (values[i] > values[best]) best = i;
    return best;
}""",
    "scramble": """\
// The finaliser of MurmurHash3.
static inline uint32_t scramble(uint32_t bits)
{
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6Bu;
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35u;
    return bits ^ (bits >> 16);
}""",
    "derive": """\
// Other random bits for each number.
static inline uint32_t derive(uint32_t bits, uint32_t number)
{
    return scramble(bits + (number + 1) * 0x9E3779B9u);
}""",
    "normal": """\
// The standard normal draw for an output, by Giles's approximation of the inverse of erf.
static float normal(uint32_t bits, uint32_t output)
{
    static const float series[2][9] = {
        {2.81022636e-08f, 3.43273939e-07f, -3.5233877e-06f, -4.39150654e-06f, 0.00021858087f,
         -0.00125372503f, -0.00417768164f, 0.246640727f, 1.50140941f},
        {-0.000200214257f, 0.000100950558f, 0.00134934322f, -0.00367342844f, 0.00573950773f,
         -0.0076224613f, 0.00943887047f, 1.00167406f, 2.83297682f},
    };
    const float u = ((float)(derive(bits, ~output) >> 9) + 0.5f) * 0x1p-22f - 1;
    const float w = -log1pf(-u * u), z = w < 5 ? w - 2.5f : sqrtf(w) - 3;
    float sum = 0;
    for (int i = 0; i < 9; i++) sum = series[w >= 5][i] + sum * z;
    return 1.4142135f * sum * u;
}""",
    "any_largest": """\
// The place of the largest value. The bits choose among equal ones.
static int any_largest(const float *values, int count, uint32_t bits)
{
    const float best = values[largest(values, count)];
    int ties = 0, place = 0;
    for (int i = 0; i < count; i++) ties += values[i] >= best;
    int skips = (int)((float)(bits >> 8) * 0x1p-24f * (float)ties);
    while (place < count - 1 && !(values[place] >= best && skips-- == 0)) place++;
    return place;
}""",
    "point": "typedef struct { float x, y; } point;",
    "distance": """\
static inline float distance(point p, point q)
{
    const float dx = q.x - p.x, dy = q.y - p.y;
    return sqrtf(dx * dx + dy * dy);
}""",
    "angle": f"""\
// The unsigned angle at p. atan2f could put a right angle into another tile than training did.
static float angle(point p, point q, point r)
{{
    static const float series[] = {{
        {", ".join(map(number, ARCTANGENT[:3:-1]))},
        {", ".join(map(number, ARCTANGENT[3::-1]))},
    }};
    const point u = {{q.x - p.x, q.y - p.y}}, v = {{r.x - p.x, r.y - p.y}};
    const float rise = fabsf(u.x * v.y - u.y * v.x), dot = u.x * v.x + u.y * v.y, run = fabsf(dot);
    const float ratio = rise >= run ? run / (rise + 1e-37f) : rise / run;
    float sum = 0;
    for (int i = 0; i < {len(ARCTANGENT)}; i++) sum = series[i] + sum * (ratio * ratio);
    const float small = ratio + ratio * (sum * (ratio * ratio));
    const float acute = rise >= run ? {number(math.pi / 2)} - small : small;
    return dot < 0 ? {number(math.pi)} - acute : acute;
}}""",
    "tile": """\
// A measurement's place on an axis. On a grid many lie on an edge, so round once, as XLA does.
static inline long tile(float measurement, float gain, float bias, float last)
{
    return (long)clip(fmaf(gain, measurement, bias), 0, last);
}""",
    "accumulate": """\
static inline void accumulate(float *values, int count, const float *weights)
{
    for (int i = 0; i < count; i++) values[i] += weights[i];
}""",
}
