// Encodes a YUV4MPEG2 file with libx264. Debian's own x264 command would load all of FFmpeg first.
// Usage: h264 THREADS FILE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <x264.h>

static void encode(x264_t* encoder, x264_picture_t* picture) {
  x264_nal_t* units;
  int count;
  x264_picture_t encoded;
  const int size = x264_encoder_encode(encoder, &units, &count, picture, &encoded);
  if (size < 0) exit(1);
  if (size > 0) fwrite(units->p_payload, 1, size, stdout);
}

int main(int argc, char** argv) {
  FILE* movie = argc == 3 ? fopen(argv[2], "rb") : NULL;
  x264_param_t settings;
  x264_param_default_preset(&settings, "faster", NULL);
  char line[80];
  if (!movie || !fgets(line, sizeof line, movie) ||
      sscanf(line, "YUV4MPEG2 W%d H%d", &settings.i_width, &settings.i_height) != 2)
    return 2;
  settings.i_threads = atoi(argv[1]);
  settings.i_log_level = X264_LOG_ERROR;
  settings.b_cpu_independent = 1;
  x264_t* encoder = x264_encoder_open(&settings);
  x264_picture_t picture;
  if (!encoder || x264_picture_alloc(&picture, X264_CSP_I420, settings.i_width, settings.i_height) < 0)
    return 1;
  // The three planes are one allocation.
  const size_t frame_size = (size_t)settings.i_width * settings.i_height * 3 / 2;
  for (; fgets(line, sizeof line, movie) && fread(picture.img.plane[0], frame_size, 1, movie); picture.i_pts++)
    encode(encoder, &picture);
  while (x264_encoder_delayed_frames(encoder)) encode(encoder, NULL);
  x264_encoder_close(encoder);
}
