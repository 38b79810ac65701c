// Turns a pixel detector's clusters into hit positions on the GPU, and checks them against the CPU.
//
// As it stands, each HitProducer loses two of its device buffers: 56 bytes. Build with -DFIXED to free them.
//
// usage: pixel_hits [--cpu] [--events COUNT] [--histograms FILE.csv]
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>
#include <string>
#include <vector>

#define CHECK(call)                                                                                          \
  if (cudaError_t status = (call)) {                                                                         \
    fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(status));                                          \
    exit(1);                                                                                                 \
  }

constexpr int LAYERS = 10, MODULES_PER_LAYER = 32, ROWS = 160, COLUMNS = 416;
constexpr int MAX_CLUSTERS = 4096, MAX_PIXELS = 9 * MAX_CLUSTERS;
constexpr float ROW_PITCH = 0.0100f, COLUMN_PITCH = 0.0150f; // centimetres

struct Pixel {
  short row, column;
  float charge;
};

struct Cluster {
  int module, first_pixel, pixel_count;
};

struct Event {
  std::vector<Cluster> clusters;
  std::vector<Pixel> pixels;
};

// The cluster's centre of charge, on a module that is tangent to its layer, relative to the beam.
__host__ __device__ float3 locate(Cluster cluster, const Pixel *pixels, const int *layer_starts,
                                  float3 beam) {
  float charge = 0, row = 0, column = 0;
  for (int i = cluster.first_pixel; i < cluster.first_pixel + cluster.pixel_count; i++) {
    charge += pixels[i].charge;
    row += pixels[i].charge * pixels[i].row;
    column += pixels[i].charge * pixels[i].column;
  }
  int layer = 0;
  while (cluster.module >= layer_starts[layer + 1]) layer++;
  float radius = 3.0f + 1.5f * layer;
  float angle = 6.2831853f * (cluster.module - layer_starts[layer]) / MODULES_PER_LAYER;
  float across = (row / charge - ROWS / 2) * ROW_PITCH,
        along = (column / charge - COLUMNS / 2) * COLUMN_PITCH;
  return {radius * cosf(angle) - across * sinf(angle) - beam.x,
          radius * sinf(angle) + across * cosf(angle) - beam.y, along - beam.z};
}

__global__ void locate_all(const Cluster *clusters, int count, const Pixel *pixels, const int *layer_starts,
                           const float3 *beam, float3 *hits) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) hits[i] = locate(clusters[i], pixels, layer_starts, *beam);
}

class HitProducer {
public:
  HitProducer(const std::vector<int> &layer_starts, float3 beam) {
    CHECK(cudaStreamCreate(&stream_));
    CHECK(cudaMalloc(&clusters_, MAX_CLUSTERS * sizeof(Cluster)));
    CHECK(cudaMalloc(&pixels_, MAX_PIXELS * sizeof(Pixel)));
    CHECK(cudaMalloc(&hits_, MAX_CLUSTERS * sizeof(float3)));
    CHECK(cudaMalloc(&beam_, sizeof(float3)));
    CHECK(cudaMalloc(&layer_starts_, (LAYERS + 1) * sizeof(int)));
    upload(beam_, &beam, 1);
    upload(layer_starts_, layer_starts.data(), layer_starts.size());
  }
  HitProducer(const HitProducer &) = delete;

  ~HitProducer() {
#ifdef FIXED
    cudaFree(layer_starts_);
    cudaFree(beam_);
#endif
    cudaFree(hits_);
    cudaFree(pixels_);
    cudaFree(clusters_);
    cudaStreamDestroy(stream_);
  }

  std::vector<float3> produce(const Event &event) {
    int count = event.clusters.size();
    std::vector<float3> hits(count);
    upload(clusters_, event.clusters.data(), count);
    upload(pixels_, event.pixels.data(), event.pixels.size());
    locate_all<<<(count + 127) / 128, 128, 0, stream_>>>(clusters_, count, pixels_, layer_starts_, beam_,
                                                         hits_);
    CHECK(cudaMemcpyAsync(hits.data(), hits_, count * sizeof(float3), cudaMemcpyDeviceToHost, stream_));
    CHECK(cudaStreamSynchronize(stream_));
    return hits;
  }

private:
  template <class T> void upload(T *to, const T *from, size_t count) {
    CHECK(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyHostToDevice, stream_));
  }

  cudaStream_t stream_;
  Cluster *clusters_;
  Pixel *pixels_;
  float3 *hits_, *beam_;
  int *layer_starts_;
};

// Each track leaves a cloud of charge over three by three pixels, of which the faint ones are not read out.
static Event simulate(std::mt19937 &random) {
  std::uniform_real_distribution<float> uniform;
  Event event;
  for (int left = MAX_CLUSTERS / 2 + random() % (MAX_CLUSTERS / 2); left > 0; left--) {
    float row = 2 + uniform(random) * (ROWS - 4), column = 2 + uniform(random) * (COLUMNS - 4);
    Cluster cluster = {int(random() % (LAYERS * MODULES_PER_LAYER)), int(event.pixels.size()), 0};
    for (int i = 0; i < 9; i++) {
      Pixel pixel = {short(lroundf(row) - 1 + i / 3), short(lroundf(column) - 1 + i % 3), 0};
      pixel.charge = 20000 * expf(-powf(pixel.row - row, 2) - powf(pixel.column - column, 2));
      if (pixel.charge > 2000) event.pixels.push_back(pixel);
    }
    cluster.pixel_count = event.pixels.size() - cluster.first_pixel;
    event.clusters.push_back(cluster);
  }
  return event;
}

// Of the hits' radius and z, and of the two directions across the beam.
class Histograms {
public:
  void fill(float3 hit) {
    radius_[bin(hypotf(hit.x, hit.y), 0, 18, FINE)]++;
    z_[bin(hit.z, -4, 4, FINE)]++;
    across_[bin(hit.x, -18, 18, COARSE)][bin(hit.y, -18, 18, COARSE)]++;
  }

  bool write(const char *path) const {
    FILE *file = fopen(path, "w");
    if (!file) return false;
    fprintf(file, "histogram,x_low,x_high,y_low,y_high,count\n");
    for (int i = 0; i < FINE; i++)
      fprintf(file, "radius,%g,%g,,,%ld\n", edge(i, 0, 18, FINE), edge(i + 1, 0, 18, FINE), radius_[i]);
    for (int i = 0; i < FINE; i++)
      fprintf(file, "z,%g,%g,,,%ld\n", edge(i, -4, 4, FINE), edge(i + 1, -4, 4, FINE), z_[i]);
    for (int i = 0; i < COARSE; i++)
      for (int j = 0; j < COARSE; j++)
        fprintf(file, "across,%g,%g,%g,%g,%ld\n", edge(i, -18, 18, COARSE), edge(i + 1, -18, 18, COARSE),
                edge(j, -18, 18, COARSE), edge(j + 1, -18, 18, COARSE), across_[i][j]);
    return !fclose(file);
  }

private:
  static constexpr int FINE = 40, COARSE = 36;
  static int bin(float value, float low, float high, int count) {
    return std::clamp(int((value - low) / (high - low) * count), 0, count - 1);
  }
  static double edge(int index, double low, double high, int count) {
    return low + (high - low) * index / count;
  }

  long radius_[FINE] = {}, z_[FINE] = {}, across_[COARSE][COARSE] = {};
};

int main(int argc, char **argv) {
  bool on_cpu = false;
  int events = 100;
  const char *histogram_file = nullptr;
  for (int i = 1; i < argc; i++) {
    std::string option = argv[i];
    if (option == "--cpu")
      on_cpu = true;
    else if (option == "--events" && i + 1 < argc)
      events = atoi(argv[++i]);
    else if (option == "--histograms" && i + 1 < argc)
      histogram_file = argv[++i];
    else
      return fprintf(stderr, "usage: pixel_hits [--cpu] [--events COUNT] [--histograms FILE.csv]\n"), 2;
  }

  const float3 beam = {0.01f, -0.02f, 0.5f};
  std::vector<int> layer_starts;
  for (int layer = 0; layer <= LAYERS; layer++) layer_starts.push_back(layer * MODULES_PER_LAYER);
  std::vector<std::unique_ptr<HitProducer>> producers;
  for (int i = 0; i < 4 && !on_cpu; i++)
    producers.push_back(std::make_unique<HitProducer>(layer_starts, beam));

  std::mt19937 random(1);
  Histograms histograms;
  size_t total = 0, wrong = 0;
  auto start = std::chrono::steady_clock::now();
  for (int number = 0; number < events; number++) {
    Event event = simulate(random);
    std::vector<float3> expected;
    for (Cluster cluster : event.clusters)
      expected.push_back(locate(cluster, event.pixels.data(), layer_starts.data(), beam));
    std::vector<float3> hits = on_cpu ? expected : producers[number % producers.size()]->produce(event);
    for (size_t i = 0; i < hits.size(); i++, total++) {
      histograms.fill(hits[i]);
      wrong += !(fabsf(hits[i].x - expected[i].x) + fabsf(hits[i].y - expected[i].y) +
                     fabsf(hits[i].z - expected[i].z) <
                 1e-3f);
    }
  }
  std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  printf("%zu hits, of which %zu differ from the CPU's, at %.0f events a second\n", total, wrong,
         events / time.count());
  if (histogram_file && !histograms.write(histogram_file)) return perror(histogram_file), 1;
  return wrong != 0;
}
