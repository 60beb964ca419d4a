/* Quantization to int8, and the bound on its error.
 *
 * A unit row u is decomposed as p * axis + r, where p is the projection and r is orthogonal to the
 * axis. r is rounded to scale * values, with error e. With primes for the query's terms,
 *
 *     u . u' = p p' + scale scale' (values . values') + (r - e) . e' + e . r'
 *
 * Let n = |r| + |e|. The last two terms are at most n |e'| + |e| n'. The rounding of all the float
 * arithmetic, here and in the first pass, adds less than slack = (dim + 64) / 2^23. By the
 * Cauchy-Schwarz inequality the sum of the three is at most margin * margin', where for any c > 0
 *
 *     margin^2 = c n^2 + |e|^2 / c + slack */

/* The c above. The bound is tightest where it equals |e| / n, which is about this for 8 bits. */
static const double TYPICAL_ERROR = 0.008;
/* Adding this rounds a small float to an integer, which is stored in the sum's low bits. */
static const float ROUNDING_BIAS = 0x1.8p23f;

typedef struct {
    float scale, projection, margin;
    int32_t sum;
} quantized_row;

/* Scratch buffers for one row, zero-padded to a multiple of WIDTH. */
typedef struct {
    size_t padded_dim;
    float *axis, *row;
    int32_t *values;
} workspace;

static workspace allocate_workspace(const w2v_index *index) {
    size_t padded_dim = (index->dim + WIDTH - 1) / WIDTH * WIDTH;
    float *data = calloc(3 * padded_dim, sizeof(float));
    if (!data) return (workspace){0};
    memcpy(data, index->axis, index->dim * sizeof(float));
    return (workspace){padded_dim, data, data + padded_dim, (int32_t *)(data + 2 * padded_dim)};
}

INLINE float sum_floats(floats v) {
    float lanes[WIDTH];
    memcpy(lanes, &v, sizeof lanes);
    return (float)sum_lanes(load_doubles(lanes) + load_doubles(lanes + DOUBLES));
}

/* Write complete groups to `bytes`. Each byte is `offset` plus a value in [-levels, levels]. */
INLINE quantized_row quantize_row(const w2v_index *index, workspace scratch, const float *vector,
                                  double inverse_norm, int levels, int offset, uint8_t *bytes) {
    for (size_t i = 0; i < index->dim; i++) scratch.row[i] = (float)(vector[i] * inverse_norm);
    for (size_t i = index->dim; i < scratch.padded_dim; i++) scratch.row[i] = 0;
    floats products = {0}, minimums = {0}, squares = {0}, errors = {0};
    for (size_t i = 0; i < scratch.padded_dim; i += WIDTH)
        products += load_floats(scratch.row + i) * load_floats(scratch.axis + i);
    quantized_row out = {.projection = sum_floats(products)};
    for (size_t i = 0; i < scratch.padded_dim; i += WIDTH) {
        floats r = multiply_add(load_floats(scratch.axis + i), -out.projection,
                                load_floats(scratch.row + i));
        *(floats *)(scratch.row + i) = r;
        minimums = compute_min(minimums, compute_min(r, -r));
        squares += r * r;
    }
    float max_abs = 0x1p-20f;
    UNROLL for (int i = 0; i < WIDTH; i++)
        max_abs = -minimums[i] > max_abs ? -minimums[i] : max_abs;
    out.scale = max_abs / (float)levels;
    floats rounding_bias = ROUNDING_BIAS - (floats){0}, sums = {0};
    for (size_t i = 0; i < scratch.padded_dim; i += WIDTH) {
        floats r = load_floats(scratch.row + i);
        floats shifted = multiply_add(r, (float)levels / max_abs, rounding_bias);
        floats e = multiply_add(shifted - rounding_bias, -out.scale, r);
        *(ints *)(scratch.values + i) = (ints)shifted & 0xFF;
        sums += shifted - rounding_bias;
        errors += e * e;
    }
    for (size_t i = 0; i < w2v_count_groups(index->dim) * W2V_GROUP_BYTES; i++)
        bytes[i] = (uint8_t)(scratch.values[i] + offset);

    double e = sqrt(sum_floats(errors)), n = sqrt(sum_floats(squares)) + e;
    double slack = (double)(index->dim + 64) * 0x1p-23;
    out.margin = (float)sqrt(TYPICAL_ERROR * n * n + e * e / TYPICAL_ERROR + slack);
    out.sum = isnan(inverse_norm) ? 0 : (int32_t)sum_floats(sums);
    if (index->bias) { /* dot products scale with the norm; extreme norms get an infinite bound */
        bool is_extreme = inverse_norm != 0 && !(inverse_norm > 0x1p-40 && inverse_norm < 0x1p40);
        float norm = inverse_norm == 0 || is_extreme ? 0 : (float)(1 / inverse_norm);
        out.scale *= norm;
        out.projection *= norm;
        out.margin = is_extreme ? INFINITY : out.margin * norm;
    }
    return out;
}

INLINE w2v_int8_tile *get_tile(const w2v_index *index, size_t position) {
    return (w2v_int8_tile *)(index->tiles +
                             position / W2V_TILE_ROWS * w2v_get_tile_bytes(index->dim));
}

static w2v_status quantize_int8(const w2v_index *index, size_t start, size_t stop) {
    workspace scratch = allocate_workspace(index);
    uint8_t *bytes = malloc(scratch.padded_dim + 1);
    w2v_status status = scratch.axis && bytes ? W2V_OK : W2V_NO_MEMORY;
    for (size_t position = start; position < stop && status == W2V_OK; position++) {
        int64_t row = w2v_get_row(index, position);
        const float *vector = get_vector(index, row);
        double inverse_norm = index->inverse_norms[position] =
            compute_inverse_norm(vector, index->dim);
        quantized_row quantized = quantize_row(index, scratch, vector, inverse_norm, 127, 0, bytes);
        w2v_int8_tile *tile = get_tile(index, position);
        size_t slot = position % W2V_TILE_ROWS, group_count = w2v_count_groups(index->dim);
        tile->scale[slot] = quantized.scale;
        tile->projection[slot] = quantized.projection;
        tile->margin[slot] = quantized.margin;
        tile->sum[slot] = quantized.sum;
        if (index->bias) /* increased to cover the rounding error of the addition */
            tile->bias[slot] = (float)(index->bias[row] + fabs(index->bias[row]) * 0x1p-20);
        for (size_t group = 0; group < group_count; group++)
            memcpy(tile->values + (group * W2V_TILE_ROWS + slot) * W2V_GROUP_BYTES,
                   bytes + group * W2V_GROUP_BYTES, W2V_GROUP_BYTES);
    }
    free(scratch.axis);
    free(bytes);
    return status;
}
