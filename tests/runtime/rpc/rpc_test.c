#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "rpc/address.h"
#include "rpc/graph_message.h"
#include "rpc/payload.h"
#include "rpc/token.h"

// After the headers that it needs.
#include <cmocka.h>

static void lent_bytes_are_a_chunk_at_every_header_size(void **state) {
  (void)state;
  gs_tensor *tensor;
  gs_error err;
  assert_int_equal(gs_tensor_create(NULL, GS_UINT8, GS_SHAPE(GS_CHUNK_BYTES + 1), &tensor, &err), GS_OK);
  for (size_t i = 0; i < tensor->count; i++) ((uint8_t *)tensor->data)[i] = (uint8_t)(i * 7);
  const size_t sizes[] = {1, 127, 128, 16383, 16384, GS_CHUNK_BYTES};
  for (size_t i = 0; i < GS_COUNT(sizes); i++) {
    gs_payload *payload = gs_payload_lend(GS_CHUNK_DATA_FIELD, tensor, 1, sizes[i]);
    gs_pb_tensor_chunk *chunk = gs_payload_unpack(payload, GS_PB_TYPE(tensor_chunk), NULL);
    assert_int_equal(chunk->data.len, sizes[i]);
    assert_memory_equal(chunk->data.data, (char *)tensor->data + 1, sizes[i]);
    size_t whole = gs_payload_size(payload);
    assert_int_equal(gs_sole_field_header_size(GS_CHUNK_DATA_FIELD, whole), whole - sizes[i]);
    gs_message_free(chunk);
    gs_payload_free(payload);
  }
  gs_tensor_release(tensor);
}

static void strings_are_mended_at_every_depth(void **state) {
  (void)state;
  gs_pb_frame frame =
      GS_PB(frame, .node = "caf\xc3\xa9", .place_case = GS_FRAME(BRANCH), .branch = "th\xffn");
  gs_pb_position position = GS_PB(position, .n_frames = 1, .frames = (gs_pb_frame *[]){&frame});
  gs_pb_target *copy = gs_message_clone(
      &GS_PB(target, .n_roots = 1, .roots = (char *[]){"\xc3"}, .position = &position), NULL);
  assert_string_equal(copy->roots[0], "?");
  assert_string_equal(copy->position->frames[0]->branch, "th?n");
  assert_string_equal(copy->position->frames[0]->node, "caf\xc3\xa9");
  gs_message_free(copy);
}

// Node i takes value i and gives value i + 1.
static gs_graph *chain(size_t length) {
  gs_graph *graph;
  gs_error err;
  assert_int_equal(gs_graph_create("chain", &graph, &err), GS_OK);
  gs_id *ids = GS_ARENA_NEW(&graph->arena, gs_id, length + 1);
  for (size_t i = 0; i <= length; i++) {
    ids[i] = (gs_id)i;
    gs_value value = {.name = gs_arena_format(&graph->arena, "v%zu", i),
                      .kind = i ? GS_ACTIVATION : GS_INPUT,
                      .update = GS_NONE};
    gs_node node = {.name = gs_arena_format(&graph->arena, "n%0200zu", i),
                    .op = "Neg",
                    .domain = "",
                    .scope = "",
                    .inputs = {ids + i, 1},
                    .outputs = {ids + i + 1, 1}};
    assert_int_equal(gs_graph_add_value(graph, &value, &err), GS_OK);
    if (i < length) assert_int_equal(gs_graph_add_node(graph, &node, &err), GS_OK);
  }
  gs_block block = {.owner = GS_NONE, .label = "", .inputs = {ids, 1}, .outputs = {ids + length, 1}};
  assert_int_equal(gs_graph_add_block(graph, &block, &err), GS_OK);
  assert_int_equal(gs_graph_finish(graph, &err), GS_OK);
  return graph;
}

static void a_large_graph_travels_in_small_parts(void **state) {
  (void)state;
  gs_graph *graph = chain(20000), *copy = NULL;
  gs_graph_cursor cursor = {0};
  gs_error err;
  for (bool last = false; !last;) {
    gs_arena arena = {0};
    gs_pb_graph_part *part = gs_message_clone(gs_graph_encode_part(graph, &cursor, &arena), &arena);
    assert_in_range(protobuf_c_message_get_packed_size(&part->base), 1, GS_CHUNK_BYTES + GS_CHUNK_BYTES / 8);
    assert_int_equal(gs_graph_decode_part(part, &copy, &err), GS_OK);
    last = part->last;
    gs_arena_free(&arena);
  }
  assert_int_equal(copy->nodes.count, 20000);
  assert_int_equal(copy->values.items[gs_graph_find_value(copy, "v12345")].producer, 12344);
  assert_int_equal(copy->values.items[0].kind, GS_INPUT);
  gs_graph_destroy(graph);
  gs_graph_destroy(copy);
}

static void a_graph_with_a_wild_number_is_refused(void **state) {
  (void)state;
  gs_graph *graph = chain(2), *copy = NULL;
  gs_arena arena = {0};
  gs_pb_graph_part *part =
      gs_message_clone(gs_graph_encode_part(graph, &(gs_graph_cursor){0}, &arena), &arena);
  part->nodes[1]->inputs[0] = 99;
  assert_int_not_equal(gs_graph_decode_part(part, &copy, &(gs_error){0}), GS_OK);
  gs_arena_free(&arena);
  gs_graph_destroy(graph);
  gs_graph_destroy(copy);
}

static void addresses(void **state) {
  (void)state;
  const char *const good[][2] = {{"box:1", "box:1"}, {":7410", "127.0.0.1:7410"}, {"[::1]:0", "[::1]:0"}};
  const char *const bad[] = {"", "7410", "box:", "box:65536", "box:-1", "http://box:1"};
  gs_address address;
  gs_error err;
  for (size_t i = 0; i < GS_COUNT(good); i++) {
    assert_int_equal(gs_address_parse(good[i][0], &address, &err), GS_OK);
    assert_string_equal(gs_address_format(&address).text, good[i][1]);
  }
  for (size_t i = 0; i < GS_COUNT(bad); i++)
    assert_int_equal(gs_address_parse(bad[i], &address, &err), GS_INVALID_ARGUMENT);
}

static void only_the_whole_token_matches(void **state) {
  (void)state;
  char longest[300] = {0};
  memset(longest, 'x', 256);
  gs_token token;
  gs_error err;
  assert_int_equal(gs_token_parse(longest, "test", &token, &err), GS_OK);
  assert_true(gs_token_matches(&token, longest));
  assert_false(gs_token_matches(&token, longest + 1));
  assert_false(gs_token_matches(&token, ""));
  longest[256] = 'x';
  assert_false(gs_token_matches(&token, longest));
  assert_int_equal(gs_token_parse(longest, "test", &token, &err), GS_INVALID_ARGUMENT);
  assert_int_equal(gs_token_parse(" \n", "test", &token, &err), GS_INVALID_ARGUMENT);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(lent_bytes_are_a_chunk_at_every_header_size),
      cmocka_unit_test(strings_are_mended_at_every_depth),
      cmocka_unit_test(a_large_graph_travels_in_small_parts),
      cmocka_unit_test(a_graph_with_a_wild_number_is_refused),
      cmocka_unit_test(addresses),
      cmocka_unit_test(only_the_whole_token_matches),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
