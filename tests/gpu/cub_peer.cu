/* CUB as the benchmark's peer for sums over the last axes. It answers like tests/bench/peers.py. */
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <thrust/device_vector.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

struct start_of_row {
    int length;

    __host__ __device__ int operator()(int row) const
    {
        return row * length;
    }
};

/* Sums are made in f32 whatever the input, as gpureduce makes them. */
struct add {
    template <class A, class B> __host__ __device__ float operator()(A a, B b) const
    {
        return (float)a + (float)b;
    }
};

static void must(cudaError_t code)
{
    if (code != cudaSuccess)
        throw std::runtime_error(cudaGetErrorString(code));
}

template <class Element> static double best_time(int rows, int length, int repeats)
{
    thrust::device_vector<Element> input((size_t)rows * length, Element(1.0f));
    thrust::device_vector<float> sums(rows);
    const Element *x = input.data().get();
    float *out = sums.data().get();
    auto starts =
        thrust::make_transform_iterator(thrust::make_counting_iterator(0), start_of_row{length});
    size_t bytes = 0;
    auto run = [&](void *scratch) {
        must(rows == 1 ? cub::DeviceReduce::Reduce(scratch, bytes, x, out, length, add(), 0.0f)
                       : cub::DeviceSegmentedReduce::Reduce(scratch, bytes, x, out, rows, starts,
                                                            starts + 1, add(), 0.0f));
        must(cudaDeviceSynchronize());
    };

    run(nullptr);

    thrust::device_vector<char> scratch(bytes + 1);
    double best = INFINITY;

    for (int i = 0; i <= repeats; i++) {
        auto start = std::chrono::steady_clock::now();

        run(scratch.data().get());
        best = std::min(
            best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    if (!(std::fabs((float)sums.back() / length - 1) < 0.01))
        throw std::runtime_error("a wrong sum");
    return best;
}

static double answer(const std::string &line)
{
    std::istringstream words(line);
    std::string device, op, dtype, axes;
    std::vector<int> shape;
    int threads, repeats, rows = 1, length = 1;

    words >> device >> threads >> repeats >> op >> dtype >> axes;
    for (int extent; words >> extent;)
        shape.push_back(extent);

    /* The axes are digits in rising order, with commas between. */
    size_t first = axes[0] - '0', count = (axes.size() + 1) / 2;

    if (op != "sum" || first + count != shape.size())
        return NAN;
    for (size_t axis = 0; axis < shape.size(); axis++)
        (axis < first ? rows : length) *= shape[axis];
    return (dtype == "f32"   ? best_time<float>
            : dtype == "f16" ? best_time<__half>
                             : best_time<__nv_bfloat16>)(rows, length, repeats);
}

int main()
{
    for (std::string line; std::getline(std::cin, line);) {
        double seconds = NAN;

        try {
            seconds = answer(line);
        } catch (const std::exception &error) {
            std::cerr << "CUB: " << error.what() << ": " << line << '\n';
        }
        std::cout << seconds << std::endl;
    }
}
